//! A kernel as one C file and its header, for programs in other languages.
//!
//! The file holds the compiled code, `runtime.c`, and for each combination of generic types a
//! function that checks its arguments and chooses what to launch, as `tilewright::Cuda` does.

mod function;
mod terms;

use std::fmt::Write;

use tilewright_ir::{Definition, Target, Variant, words};

use self::function::Function;
use crate::Entry;
use crate::ahead::{Compiler, programs};
use crate::emit::names::sanitize;
use crate::nvrtc::{Compiled, DiskCache};

/// The text of the two files.
pub struct Launcher {
    /// Declares the functions.
    pub header: String,
    /// Defines them.
    pub source: String,
}

/// Compiles the `variants` of a kernel for `target`. The source includes its header as `header_name`.
pub fn launcher(
    definition: &Definition,
    variants: &[&Variant],
    target: Target,
    header_name: &str,
    has_lines: bool,
) -> Result<Launcher, String> {
    let name = &definition.name;
    let gpu = target.gpu().ok_or_else(|| format!("{target} is not a GPU"))?;
    if variants.iter().any(|variant| variant.kernel.prints()) {
        return Err(format!("`{name}` prints, which a C launcher cannot; remove its `println!`"));
    }
    let mut all = Vec::new();
    for &variant in variants {
        let found = programs(definition, variant, target);
        all.push((variant, found.map_err(|it| format!("no schedule fits {target}: {it}"))?));
    }
    let entries = all.iter().flat_map(|(_, programs)| programs).flat_map(|it| &it.entries);
    let entries = Vec::from_iter(entries);
    let modules = Compiler::new(gpu.architecture, has_lines)
        .and_then(|compiler| compiler.compile(&entries, &DiskCache::from_environment()))
        .map_err(|error| error.to_string())?;

    let (mut declarations, mut functions) = (String::new(), String::new());
    for types in words::distinct(variants.iter().map(|it| Vec::from_iter(it.types()))) {
        let own = Vec::from_iter(all.iter().filter(|(it, _)| it.types().eq(types.iter().copied())));
        let suffix = String::from_iter(types.iter().map(|dtype| format!("_{dtype}")));
        let function =
            Function::new(format!("tilewright_{}{suffix}", sanitize(name)), &own, &entries);
        declarations += &function.declaration();
        functions += &function.definition();
    }
    let (mut tables, mut images) = (String::new(), String::new());
    for (number, (entry, module)) in entries.iter().zip(&modules).enumerate() {
        let threads = entry.threads();
        let resident = gpu.resident_blocks(
            threads,
            module.registers(entry.name()),
            entry.shared_bytes().into(),
        );
        tables += &describe(
            number,
            entry,
            module,
            if entry.is_persistent() { resident.max(1) } else { 0 },
        );
        images += &image(&format!("tw_cubin_{number}"), &module.cubin);
        images += &image(&format!("tw_ptx_{number}"), module.ptx.as_bytes());
    }
    let title = format!("/* `{name}` for {target}, written by `cargo tilewright emit`. */");
    let guard =
        format!("TILEWRIGHT_{}_H", sanitize(header_name.trim_end_matches(".h")).to_uppercase());
    let (shared, runtime) = (include_str!("header.h"), include_str!("runtime.c"));
    Ok(Launcher {
        header: format!(
            "{title}\n#ifndef {guard}\n#define {guard}\n\n{shared}\n#ifdef __cplusplus\n\
             extern \"C\" {{\n#endif\n{declarations}\n#ifdef __cplusplus\n}}\n#endif\n#endif\n"
        ),
        source: format!(
            "{title}\n#include \"{header_name}\"\n\n{runtime}{tables}{functions}{images}"
        ),
    })
}

/// Declares an entry's images, which are long and so come last, and defines its `tw_entry`.
fn describe(number: usize, entry: &Entry, module: &Compiled, resident_blocks: u32) -> String {
    let (name, threads, shared_bytes) = (entry.name(), entry.threads(), entry.shared_bytes());
    let [cubin, ptx] = [module.cubin.len() + 1, module.ptx.len() + 1];
    format!(
        "\nstatic _Alignas(16) const unsigned char tw_cubin_{number}[{cubin}], tw_ptx_{number}[{ptx}];\n\
         static tw_entry tw_entry_{number} = {{\n    \"{name}\", tw_cubin_{number}, tw_ptx_{number}, \
         .threads = {threads}, .shared_bytes = {shared_bytes}, .resident = {resident_blocks}}};\n"
    )
}

/// An array of `bytes` and a NUL.
fn image(name: &str, bytes: &[u8]) -> String {
    let mut text =
        format!("\nstatic _Alignas(16) const unsigned char {name}[{}] = {{\n", bytes.len() + 1);
    for line in bytes.chunks(40) {
        line.iter().for_each(|byte| _ = write!(text, "{byte},"));
        text.push('\n');
    }
    text + "0};\n"
}
