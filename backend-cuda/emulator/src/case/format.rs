//! A case is a folder that describes one launch and the results that it should give. These types
//! are its `case.json`, as serde reads it.

use serde::Deserialize;

use crate::number::Format;
use crate::tensor_map::{Swizzle, TensorMap, TensorType};
use crate::types::Type;

/// The format's version, which a file without a `version` has.
pub(super) const VERSION: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Description {
    pub version: Option<u32>,
    pub entry: String,
    pub arch: Option<String>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    #[serde(default)]
    pub shared_bytes: u32,
    pub params: Vec<serde_json::Value>,
    pub rel_l2_tolerance: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Input {
    pub buffer: String,
    pub dtype: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Output {
    pub output: String,
    pub dtype: String,
    pub shape: Vec<usize>,
    pub expected: String,
    pub init: Option<Init>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Init {
    Zeros,
}

/// A parameter that is an object with one key.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Value {
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
    Null(bool),
    Scratch(u64),
    TensorMap(Box<MapArguments>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MapArguments {
    data_type: String,
    rank: usize,
    pub global_address: serde_json::Value,
    global_dim: Vec<u64>,
    global_strides: Vec<u64>,
    box_dim: Vec<u32>,
    element_strides: Vec<u32>,
    interleave: String,
    swizzle: String,
    l2_promotion: String,
    oob_fill: String,
}

/// The position of `name` among the driver's names for a field.
fn code(field: &str, name: &str, names: &[&str]) -> Result<u32, String> {
    let position = names.iter().position(|known| *known == name);
    position
        .map(|code| code as u32)
        .ok_or_else(|| format!("`{field}` is `{name}`, not one of {names:?}"))
}

impl MapArguments {
    /// The map, with its address still to be filled in.
    pub fn into_map(self) -> Result<TensorMap, String> {
        const TYPES: [&str; 13] = [
            "UINT8",
            "UINT16",
            "UINT32",
            "INT32",
            "UINT64",
            "INT64",
            "FLOAT16",
            "FLOAT32",
            "FLOAT64",
            "BFLOAT16",
            "FLOAT32_FTZ",
            "TFLOAT32",
            "TFLOAT32_FTZ",
        ];
        code("interleave", &self.interleave, &["NONE"])?;
        code("l2_promotion", &self.l2_promotion, &["NONE", "L2_64B", "L2_128B", "L2_256B"])?;
        let data_type = TensorType::from_driver(code("data_type", &self.data_type, &TYPES)?);
        let swizzle =
            Swizzle::from_driver(code("swizzle", &self.swizzle, &["NONE", "32B", "64B", "128B"])?);
        let fill = code("oob_fill", &self.oob_fill, &["NONE", "NAN_REQUEST_ZERO_FMA"])?;
        let MapArguments { rank, global_dim, global_strides, box_dim, element_strides, .. } = self;
        match (data_type, swizzle) {
            (Some(data_type), Some(swizzle)) if rank == global_dim.len() => Ok(TensorMap {
                data_type,
                global_address: 0,
                global_dim,
                global_strides,
                box_dim,
                element_strides,
                swizzle,
                fill_with_nan: fill != 0,
            }),
            _ => {
                Err(format!("`rank` is {rank}, but `global_dim` has {} extents", global_dim.len()))
            }
        }
    }
}

pub(super) fn element_type(dtype: &str) -> Result<Type, String> {
    let integer =
        Type::named(&dtype.replacen('i', "s", 1)).filter(|ty| ty.is_integer() && ty.bits() >= 8);
    let ty = Format::named(dtype).map(Type::Float).or(integer);
    ty.ok_or_else(|| format!("the dtype `{dtype}` is unknown"))
}
