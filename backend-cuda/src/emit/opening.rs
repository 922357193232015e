//! A function's parameters, and how it begins, up to its body.

use tilewright_ir::{DType, ParamKind};

use super::expr::C;
use super::function::Emitter;
use super::scalar::c_type;
use crate::Path;
use crate::analysis::Facts;
use crate::launch::Parameter;

/// A parameter with its type, its size and its name.
pub type Declared = (Parameter, String, usize, String);

impl Emitter<'_> {
    /// The type of positions, lengths and strides that the host passes.
    pub fn position_type(&self) -> DType {
        if self.facts.path == Path::Fast { DType::I32 } else { DType::I64 }
    }

    pub(super) fn declare_parameters(&mut self) {
        let signature = &self.facts.kernel.signature;
        for (id, param) in signature.params.iter() {
            let element = c_type(param.dtype);
            // An output is not `__restrict__`, which would let loads move across barriers.
            let (ty, size) = match param.kind {
                ParamKind::Scalar => (element.to_owned(), param.dtype.bytes() as usize),
                ParamKind::Tensor { mutable: true, .. } => (format!("{element}*"), 8),
                ParamKind::Tensor { .. } => (format!("const {element}* __restrict__"), 8),
            };
            let name = self.names.fresh(&param.name);
            self.parameters.push((Parameter::Argument(id), ty, size, name));
        }
        for (id, extent) in signature.extents.iter() {
            let dtype = if self.facts.path == Path::Fast { DType::I32 } else { DType::U64 };
            self.declare(Parameter::Extent(id), dtype, &extent.name);
        }
        for (id, param) in signature.params.iter() {
            for axis in 0..param.shape().len() {
                let (name, dtype) = (&param.name, self.position_type());
                self.declare(Parameter::Stride(id, axis), dtype, &format!("{name}_stride{axis}"));
                self.declare(Parameter::Length(id, axis), dtype, &format!("{name}_len{axis}"));
            }
        }
        let name = self.names.fresh("print_log");
        self.parameters.push((Parameter::PrintLog, "u64*".to_owned(), 8, name));
    }

    pub(super) fn declare(&mut self, parameter: Parameter, dtype: DType, name: &str) -> C {
        self.declare_as(parameter, c_type(dtype), dtype.bytes() as usize, name)
    }

    /// Adds a parameter of `size` bytes, unless the function has it already.
    pub(super) fn declare_as(
        &mut self,
        parameter: Parameter,
        ty: &str,
        size: usize,
        name: &str,
    ) -> C {
        if !self.parameters.iter().any(|(known, ..)| *known == parameter) {
            let name = self.names.fresh(name);
            self.parameters.push((parameter, ty.to_owned(), size, name));
        }
        self.parameter(parameter)
    }

    pub(super) fn parameter(&self, wanted: Parameter) -> C {
        let found = self.parameters.iter().find(|(parameter, ..)| *parameter == wanted);
        C::atom(&found.expect("parameters are declared first").3)
    }
}

pub fn kernel_opening(
    name: &str,
    threads: u32,
    facts: &Facts<'_>,
    parameters: &[Declared],
) -> String {
    let declared: Vec<String> =
        parameters.iter().map(|(_, ty, _, name)| format!("{ty} {name}")).collect();
    let lines: Vec<String> = declared.chunks(4).map(|line| line.join(", ")).collect();
    // Registers can change hands only if the block starts with a known number.
    let blocks = if facts.producer.is_some_and(|it| it.registers.is_some()) { ", 1" } else { "" };
    format!(
        "extern \"C\" __global__ void __launch_bounds__({threads}{blocks}) {name}(\n    {})\n{{\n",
        lines.join(",\n    ")
    )
}

/// In a graph's kernel, the parameters come from a table. None is `__restrict__`, since another
/// function of the same kernel may have written what it points at.
pub fn member_opening(name: &str, [values, indices]: [&str; 2], parameters: &[Declared]) -> String {
    let read = |(place, (_, ty, _, name)): (usize, &Declared)| match ty
        .trim_end_matches(" __restrict__")
    {
        ty if ty.ends_with('*') => {
            // NVRTC 12 never finishes if this is said with `__cvta_global_to_generic`.
            let is_global = format!("__builtin_assume(__isGlobal({name}));");
            format!("    {ty} const {name} = ({ty}){values}[{place}]; {is_global}\n")
        }
        ty => format!("    const {ty} {name} = tw::bits<{ty}>({values}[{place}]);\n"),
    };
    let parameters: String = parameters.iter().enumerate().map(read).collect();
    format!(
        "TW_INLINE void {name}(const u64* __restrict__ {values}, const u64* {indices})\n{{\n{parameters}"
    )
}
