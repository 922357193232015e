//! A tensor map describes a tensor and a box of it to the tensor memory accelerator (TMA), which
//! copies such boxes to and from shared memory.

use crate::error::Error;
use crate::number::{Format, from_bytes, to_bytes};
use crate::types::Type;

/// The element type of a tensor map. The values are those of `CUtensorMapDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TensorType {
    /// `u8`, and any other type of one byte.
    U8 = 0,
    /// `u16`.
    U16 = 1,
    /// `u32`.
    U32 = 2,
    /// `i32`.
    I32 = 3,
    /// `u64`.
    U64 = 4,
    /// `i64`.
    I64 = 5,
    /// `f16`.
    F16 = 6,
    /// `f32`.
    F32 = 7,
    /// `f64`.
    F64 = 8,
    /// `bf16`.
    BF16 = 9,
    /// `f32`, whose reductions flush subnormals.
    F32Ftz = 10,
    /// `f32`, rounded to tf32 as it is loaded.
    TF32 = 11,
    /// `TF32`, whose reductions flush subnormals.
    TF32Ftz = 12,
}

impl TensorType {
    /// The type with this `CUtensorMapDataType` value.
    pub fn from_driver(code: u32) -> Option<TensorType> {
        use TensorType::*;
        let all = [U8, U16, U32, I32, U64, I64, F16, F32, F64, BF16, F32Ftz, TF32, TF32Ftz];
        all.get(code as usize).copied()
    }

    /// `tensormap.replace` numbers the types in another order.
    fn from_ptx(code: u64) -> Option<TensorType> {
        use TensorType::*;
        let all = [U8, U16, U32, I32, U64, I64, F16, F32, F32Ftz, F64, BF16, TF32, TF32Ftz];
        all.get(code as usize).copied()
    }

    pub(crate) fn element(self) -> Type {
        match self {
            TensorType::U8 => Type::Unsigned(8),
            TensorType::U16 => Type::Unsigned(16),
            TensorType::U32 => Type::Unsigned(32),
            TensorType::I32 => Type::Signed(32),
            TensorType::U64 => Type::Unsigned(64),
            TensorType::I64 => Type::Signed(64),
            TensorType::F16 => Type::Float(Format::F16),
            TensorType::BF16 => Type::Float(Format::BF16),
            TensorType::F64 => Type::F64,
            TensorType::F32 | TensorType::F32Ftz | TensorType::TF32 | TensorType::TF32Ftz => {
                Type::F32
            }
        }
    }
}

/// How 16-byte chunks are permuted in shared memory. The values are those of `CUtensorMapSwizzle`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Swizzle {
    /// Not at all.
    #[default]
    None = 0,
    /// Within rows of 32 bytes.
    B32 = 1,
    /// Within rows of 64 bytes.
    B64 = 2,
    /// Within rows of 128 bytes.
    B128 = 3,
}

impl Swizzle {
    /// The mode with this `CUtensorMapSwizzle` value.
    pub fn from_driver(code: u32) -> Option<Swizzle> {
        [Swizzle::None, Swizzle::B32, Swizzle::B64, Swizzle::B128].get(code as usize).copied()
    }

    pub(crate) fn row_bytes(self) -> u64 {
        16 << self as u32
    }

    /// Where a byte really lies. The pattern is tied to the shared address, and starts anew at
    /// the 128-byte line `first_line` of every eight.
    pub(crate) fn apply(self, address: u64, first_line: u64) -> u64 {
        let line = (address >> 7).wrapping_sub(first_line);
        address ^ (line & (self.row_bytes() / 16 - 1)) << 4
    }
}

/// The arguments of `cuTensorMapEncodeTiled`, innermost dimension first, with no interleaving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TensorMap {
    /// The type of the elements.
    pub data_type: TensorType,
    /// The address of the tensor's first element.
    pub global_address: u64,
    /// The tensor's extents, in elements. There are from one to five.
    pub global_dim: Vec<u64>,
    /// The strides in bytes of all dimensions but the first.
    pub global_strides: Vec<u64>,
    /// The extents of the tile that one copy moves.
    pub box_dim: Vec<u32>,
    /// The step between the elements that are copied, in each dimension.
    pub element_strides: Vec<u32>,
    /// The tile's layout in shared memory.
    pub swizzle: Swizzle,
    /// Whether elements outside the tensor read as NaN, and not as zero.
    pub fill_with_nan: bool,
}

/// A field of an encoded map. The layout is the emulator's own, as the real one is opaque.
#[derive(Clone, Copy)]
pub(crate) enum MapField {
    Address,
    /// Holds the rank less one.
    Rank,
    ElementType,
    Interleave,
    Swizzle,
    Fill,
    GlobalDim(usize),
    GlobalStride(usize),
    BoxDim(usize),
    ElementStride(usize),
}

impl MapField {
    pub fn range(self) -> std::ops::Range<usize> {
        let (start, bytes) = match self {
            MapField::Address => (0, 8),
            MapField::Rank => (8, 1),
            MapField::ElementType => (9, 1),
            MapField::Interleave => (10, 1),
            MapField::Swizzle => (11, 1),
            MapField::Fill => (12, 1),
            MapField::GlobalDim(i) => (16 + 8 * i, 8),
            MapField::GlobalStride(i) => (56 + 8 * i, 8),
            MapField::BoxDim(i) => (96 + 2 * i, 2),
            MapField::ElementStride(i) => (108 + 2 * i, 2),
        };
        start..start + bytes
    }

    /// What to store for an operand of `tensormap.replace`.
    pub fn value_of(self, operand: u64) -> u64 {
        match self {
            MapField::Address | MapField::GlobalStride(_) => operand,
            MapField::ElementType => TensorType::from_ptx(operand).map_or(0xff, |ty| ty as u64),
            _ => operand & 0xffff_ffff,
        }
    }
}

impl TensorMap {
    /// The 128 bytes to pass to a kernel, or what the driver would refuse in these arguments.
    pub fn encode(&self) -> Result<[u8; 128], Error> {
        self.check().map_err(|fault| Error::Invalid(format!("invalid tensor map: {fault}")))?;
        let mut bytes = [0; 128];
        let mut set = |field: MapField, value: u64| to_bytes(value, &mut bytes[field.range()]);
        set(MapField::Address, self.global_address);
        set(MapField::Rank, self.global_dim.len() as u64 - 1);
        set(MapField::ElementType, self.data_type as u64);
        set(MapField::Swizzle, self.swizzle as u64);
        set(MapField::Fill, self.fill_with_nan.into());
        for (i, &extent) in self.global_dim.iter().enumerate() {
            set(MapField::GlobalDim(i), extent);
            set(MapField::BoxDim(i), self.box_dim[i].into());
            set(MapField::ElementStride(i), self.element_strides[i].into());
        }
        for (i, &stride) in self.global_strides.iter().enumerate() {
            set(MapField::GlobalStride(i), stride);
        }
        Ok(bytes)
    }

    pub(crate) fn decode(bytes: &[u8; 128]) -> Result<TensorMap, String> {
        let get = |field: MapField| from_bytes(&bytes[field.range()]);
        let rank = get(MapField::Rank) as usize + 1;
        let data_type = TensorType::from_driver(get(MapField::ElementType) as u32);
        let swizzle = Swizzle::from_driver(get(MapField::Swizzle) as u32);
        let (Some(data_type), Some(swizzle), 1..=5, 0) =
            (data_type, swizzle, rank, get(MapField::Interleave))
        else {
            return Err("its type, swizzle, rank or interleaving is not a supported one".into());
        };
        let map = TensorMap {
            data_type,
            global_address: get(MapField::Address),
            global_dim: (0..rank).map(|i| get(MapField::GlobalDim(i))).collect(),
            global_strides: (0..rank - 1).map(|i| get(MapField::GlobalStride(i))).collect(),
            box_dim: (0..rank).map(|i| get(MapField::BoxDim(i)) as u32).collect(),
            element_strides: (0..rank).map(|i| get(MapField::ElementStride(i)) as u32).collect(),
            swizzle,
            fill_with_nan: get(MapField::Fill) != 0,
        };
        map.check().map(|()| map)
    }

    /// How many elements a tile has along an outer axis.
    pub(crate) fn steps(&self, axis: usize) -> u64 {
        self.box_dim[axis].div_ceil(self.element_strides[axis]).into()
    }

    /// The address of the tensor's row that holds a tile's `row`, unless it is outside the tensor.
    pub(crate) fn row_address(&self, corner: &[i64], mut row: u64) -> Option<u64> {
        let mut address = self.global_address;
        for (axis, &start) in corner.iter().enumerate().skip(1) {
            let step = row % self.steps(axis) * u64::from(self.element_strides[axis]);
            let index = step.checked_add_signed(start).filter(|&i| i < self.global_dim[axis])?;
            address = address.wrapping_add(index.wrapping_mul(self.global_strides[axis - 1]));
            row /= self.steps(axis);
        }
        Some(address)
    }

    fn check(&self) -> Result<(), String> {
        let TensorMap { global_dim, global_strides, box_dim, element_strides, .. } = self;
        let rank = global_dim.len();
        let element = self.data_type.element();
        let row = box_dim.first().map_or(0, |&extent| u64::from(extent)) * element.bytes() as u64;
        let span = self.swizzle.row_bytes();
        Err(if !(1..=5).contains(&rank) {
            format!("the rank is {rank}, but must be from 1 to 5")
        } else if [global_strides.len() + 1, box_dim.len(), element_strides.len()] != [rank; 3] {
            format!("rank {rank} needs {rank} box extents and element strides, and one stride less")
        } else if self.global_address == 0 || !self.global_address.is_multiple_of(16) {
            format!("the address {:#x} is null or not a multiple of 16", self.global_address)
        } else if global_dim.iter().any(|extent| !(1..=1 << 32).contains(extent)) {
            format!("the extents {global_dim:?} must be from 1 to 2^32")
        } else if global_strides.iter().any(|stride| stride % 16 != 0 || stride >> 40 != 0) {
            format!("the strides {global_strides:?} must be multiples of 16, below 2^40")
        } else if box_dim.iter().any(|extent| !(1..=256).contains(extent)) {
            format!("the box extents {box_dim:?} must be from 1 to 256")
        } else if element_strides.iter().any(|stride| !(1..=8).contains(stride)) {
            format!("the element strides {element_strides:?} must be from 1 to 8")
        } else if !row.is_multiple_of(16) {
            format!("a row of the box has {row} bytes, which is not a multiple of 16")
        } else if self.swizzle != Swizzle::None && row > span {
            format!("a row of the box has {row} bytes, more than the swizzle's {span}")
        } else if self.fill_with_nan && element.is_integer() {
            "only floats can be filled with NaN".into()
        } else {
            return Ok(());
        })
    }
}
