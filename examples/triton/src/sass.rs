//! Assembles PTX, and counts the instructions of its main loop.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use tilewright_cuda::nvrtc::{Compiled, Resources};

use crate::Result;

/// NVIDIA's programs, as Triton ships them.
#[derive(Deserialize)]
pub struct Tools {
    ptxas: PathBuf,
    nvdisasm: PathBuf,
}

/// What the assembler made of one entry point.
pub struct Assembled {
    pub resources: Resources,
    /// Whether it said that it runs `wgmma`s one at a time.
    pub is_serialised: bool,
    pub main_loop: Counts,
}

/// Static instructions, without `NOP`s.
#[derive(Debug, PartialEq)]
pub struct Counts {
    pub instructions: usize,
    pub matrix: usize,
    pub barriers: usize,
}

/// Both output streams of a program that must succeed.
fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|error| format!("cannot run {name}: {error}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(format!("{name} failed: {text}").into()) }
}

impl Tools {
    /// Leaves the PTX, the cubin and the SASS beside `stem`, to be looked at.
    pub fn assemble(
        &self,
        ptx: &str,
        entry: &str,
        architecture: u32,
        stem: &Path,
    ) -> Result<Assembled> {
        let [source, cubin, listing] = ["ptx", "cubin", "sass"].map(|it| stem.with_extension(it));
        std::fs::write(&source, ptx)?;
        let gpu =
            format!("--gpu-name=sm_{architecture}{}", if architecture == 90 { "a" } else { "" });
        let log =
            output(Command::new(&self.ptxas).args(["-v", &gpu]).arg(source).arg("-o").arg(&cubin))?;
        let sass = output(Command::new(&self.nvdisasm).arg("--print-code").arg(cubin))?;
        std::fs::write(listing, &sass)?;
        let compiled = Compiled { ptx: String::new(), cubin: Vec::new(), log };
        Ok(Assembled {
            resources: compiled.resources(entry).ok_or("ptxas did not report the kernel")?,
            is_serialised: compiled.log.contains("serialized"),
            main_loop: main_loop(&sass),
        })
    }
}

/// The shortest loop with a matrix instruction, which in attention is the one without a mask. If
/// there is none, the whole kernel.
fn main_loop(sass: &str) -> Counts {
    let (mut opcodes, mut labels, mut loops) = (Vec::new(), HashMap::new(), Vec::new());
    for line in sass.lines().map(str::trim) {
        if let Some(label) = line.strip_suffix(':') {
            labels.insert(label, opcodes.len());
        }
        let Some((_, text)) = line.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) else {
            continue;
        };
        let mut words = text.split([' ', ';']).filter(|it| !it.is_empty() && !it.starts_with('@'));
        opcodes.extend(words.next().filter(|&opcode| opcode != "NOP"));
        let target =
            text.split_once("`(").and_then(|(_, rest)| labels.get(rest.split_once(')')?.0));
        loops.extend(target.filter(|_| text.contains("BRA")).map(|&start| start..opcodes.len()));
    }
    let count = |opcodes: &[&str]| Counts {
        instructions: opcodes.len(),
        matrix: opcodes
            .iter()
            .filter(|opcode| opcode.split('.').next().is_some_and(|it| it.ends_with("MMA")))
            .count(),
        barriers: opcodes.iter().filter(|opcode| opcode.starts_with("BAR")).count(),
    };
    let with_dots =
        loops.into_iter().map(|range| count(&opcodes[range])).filter(|it| it.matrix > 0);
    with_dots.min_by_key(|it| it.instructions).unwrap_or_else(|| count(&opcodes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_main_loop_is_the_shortest_with_a_matrix_instruction() {
        let lines = |text: &str| {
            let line =
                |it: &str| if it.ends_with(':') { it.to_owned() } else { format!("/*0*/ {it} ;") };
            text.split(", ").map(line).collect::<Vec<_>>().join("\n")
        };
        let sass = lines(
            ".a:, LDG, @P0 BRA `(.a), .b:, BAR.SYNC, HMMA.16816, NOP, @P1 BRA `(.c), .c:, @!P0 BRA `(.b), \
             .d:, HMMA, HMMA, FSEL, FSEL, BRA `(.d), EXIT",
        );
        assert_eq!(main_loop(&sass), Counts { instructions: 4, matrix: 1, barriers: 1 });
        assert_eq!(main_loop(&lines("LDG, NOP, STG")).instructions, 2);
    }
}
