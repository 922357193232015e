//! How a function begins, up to its body.

use crate::analysis::Facts;
use crate::launch::Parameter;

/// A parameter with its type, its size and its name.
pub type Declared = (Parameter, String, usize, String);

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
