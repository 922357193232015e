//! `emit`: a kernel's generated code.

use std::fs;
use std::io::{IsTerminal, stdout};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::json;
use tilewright_cuda::nvrtc::Nvrtc;
use tilewright_ir::{Definition, Target};

use crate::output::{Failure, Report};
use crate::replace::replace;
use crate::selection::{KernelArgs, Selection, title};

/// The path by which generated Rust reaches the CPU runtime from a user's crate.
const CPU_RUNTIME: &str = "::tilewright::__private::cpu";

#[derive(Args)]
pub struct EmitArgs {
    #[command(flatten)]
    kernel: KernelArgs,
    /// What to write; the target is `cpu` for `ir` and `rust`, and otherwise `a100`
    #[arg(long = "as", value_name = "FORMAT")]
    format: Format,
    /// Write to this file
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Ir,
    Rust,
    Cuda,
    Ptx,
    Cubin,
}

pub fn run(arguments: &EmitArgs, as_json: bool) -> Result<Report, Failure> {
    let EmitArgs { kernel, format, output } = arguments;
    let name =
        format.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    let default =
        if matches!(format, Format::Ir | Format::Rust) { Target::CPU } else { Target::A100 };
    let target = kernel.target_or(default)?;
    let exists = match format {
        Format::Ir => true,
        Format::Rust => target.machine() == tilewright_ir::Machine::Cpu,
        Format::Cuda | Format::Ptx | Format::Cubin => target.gpu().is_some(),
    };
    if !exists {
        let example = default.name();
        return Err(format!("there is no `{name}` for {target}; try `--target {example}`").into());
    }
    if *format == Format::Cubin && output.is_none() && (as_json || stdout().is_terminal()) {
        return Err("a cubin is binary; name a file for it with `-o PATH`".to_owned().into());
    }
    let code = generate(&Selection::new(kernel, default)?, *format)?;
    let mut json = json!({ "format": name, "target": target.name(), "bytes": code.len() });
    let Some(path) = output else {
        json["code"] = String::from_utf8_lossy(&code).into();
        return Ok(Report::new(code, json));
    };
    write(path, &code, &kernel.file)?;
    json["path"] = path.to_string_lossy().into();
    Ok(Report::new("", json))
}

fn generate(selection: &Selection, format: Format) -> Result<Vec<u8>, Failure> {
    let programs = selection.programs()?;
    let titled =
        programs.iter().map(|&(variant, scheduled)| (title(variant, scheduled), scheduled));
    let pieces: Vec<String> = match format {
        Format::Ir => titled.map(|(title, one)| format!("// {title}\n{}", one.kernel)).collect(),
        Format::Rust => (titled.zip(1..))
            .map(|((title, one), number)| {
                let items = tilewright_sim::emit::rust(one, CPU_RUNTIME);
                let lines =
                    items.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n");
                format!(
                    "/// {title}.\npub mod {}_{number} {{\n{}}}\n",
                    one.kernel.name,
                    String::from_iter(lines)
                )
            })
            .collect(),
        Format::Cuda => vec![cuda(selection)?],
        Format::Ptx | Format::Cubin => {
            let architecture = selection.target.gpu().map_or(0, |gpu| gpu.architecture);
            let (name, source) =
                (format!("{}.cu", selection.source.definition.name), cuda(selection)?);
            let compiled = Nvrtc::for_architecture(architecture)
                .and_then(|nvrtc| nvrtc.compile(&name, &source, architecture))
                .map_err(|error| error.to_string())?;
            return Ok(if format == Format::Ptx { compiled.ptx.into() } else { compiled.cubin });
        }
    };
    Ok(pieces.join("\n").into())
}

/// One translation unit: the one program that is left, or else every program of the variants.
fn cuda(selection: &Selection) -> Result<String, Failure> {
    let definition = &selection.source.definition;
    if let [(_, only)] = selection.programs()?[..] {
        let lowered = tilewright_cuda::lower(definition, only);
        return Ok(lowered.map_err(|refusal| selection.source.failure(&refusal))?.to_string());
    }
    let variants = selection.variants.iter().map(|(variant, _)| variant.clone()).collect();
    Ok(tilewright_cuda::source(&Definition { variants, ..definition.clone() }, selection.target))
}

/// Replaces a file only once all of `code` is written, and never the kernel's own `source`.
pub fn write(path: &Path, code: &[u8], source: &Path) -> Result<(), String> {
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if fs::canonicalize(source).is_ok_and(|source| source == real) {
        return Err(format!("the output names the source file {}; choose another", path.display()));
    }
    // A device or a pipe can only be written in place.
    if real.exists() && !real.is_file() {
        return fs::write(&real, code)
            .map_err(|error| format!("cannot write {}: {error}", path.display()));
    }
    replace(path, code, &|| Ok(()))
}
