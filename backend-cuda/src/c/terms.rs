//! A signature's names and expressions, in C.

use tilewright_ir::{DType, Expr, ExtentId, Id, ParamId, Signature};

use crate::print::names::Names;

pub(super) struct Terms {
    params: Vec<(String, DType)>,
    extents: Vec<String>,
}

impl Terms {
    /// A schedule adds its workspace after the kernel's own parameters, whose names thus stay.
    pub fn new(signature: &Signature) -> Self {
        let mut names = Names::default();
        // Neither `runtime.c` nor a standard header defines a name with this prefix.
        let mut fresh = |name: &str| names.fresh(&format!("arg_{name}"));
        let extents = signature.extents.iter().map(|(_, extent)| fresh(&extent.name)).collect();
        let params = signature.params.iter().map(|(_, it)| (fresh(&it.name), it.dtype)).collect();
        Self { params, extents }
    }

    pub fn param(&self, param: ParamId) -> &str {
        &self.params[param.index()].0
    }

    /// A tensor and the size of its elements, as the helpers take them.
    pub fn sized(&self, tensor: ParamId) -> String {
        let (name, dtype) = &self.params[tensor.index()];
        format!("&{name}, {}", dtype.bytes())
    }

    pub fn extent(&self, extent: ExtentId) -> &str {
        &self.extents[extent.index()]
    }

    /// As a `tw_int`.
    pub fn value(&self, expr: &Expr) -> String {
        match expr {
            Expr::Const(i64::MIN) => "tw_of(INT64_MIN)".to_owned(),
            Expr::Const(value) => format!("tw_of({value})"),
            Expr::Extent(extent) => self.extent(*extent).to_owned(),
            Expr::Scalar(param) => match &self.params[param.index()] {
                (name, DType::U64) => format!("tw_of_usize({name})"),
                (name, _) => format!("tw_of({name})"),
            },
            Expr::Binary(op, left, right) => {
                let function = format!("{op:?}").to_lowercase();
                format!("tw_{function}({}, {})", self.value(left), self.value(right))
            }
        }
    }
}

/// The type of a scalar parameter. Halves are passed as their bits.
pub(super) fn scalar_type(dtype: DType) -> &'static str {
    match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::F16 | DType::BF16 => "uint16_t",
        DType::I8 => "int8_t",
        DType::U8 => "uint8_t",
        DType::I32 => "int32_t",
        DType::U32 => "uint32_t",
        DType::I64 => "int64_t",
        DType::U64 => "uint64_t",
        DType::Bool => "bool",
    }
}
