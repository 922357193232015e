//! Assembles PTX, and counts the instructions of its main loop.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use tilewright_cuda::nvrtc::{Compiled, Resources};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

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
    /// Those that `instructions` leaves out: float arithmetic that a branch skips, as ours does
    /// unless a row of attention has huge scores.
    pub skipped: usize,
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
    let (mut opcodes, mut labels, mut branches) = (Vec::new(), HashMap::new(), Vec::new());
    for line in sass.lines().map(str::trim) {
        if let Some(label) = line.strip_suffix(':') {
            labels.insert(label, opcodes.len());
        }
        let Some((_, text)) = line.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) else {
            continue;
        };
        let mut words =
            text.split([' ', ';', '.']).filter(|it| !it.is_empty() && !it.starts_with('@'));
        opcodes.extend(words.next().filter(|&opcode| opcode != "NOP"));
        let target = text.split_once("`(").and_then(|(_, rest)| Some(rest.split_once(')')?.0));
        branches
            .extend(target.filter(|_| text.contains("BRA")).map(|label| (opcodes.len(), label)));
    }
    let (mut loops, mut is_skipped) = (Vec::new(), vec![false; opcodes.len()]);
    for (next, label) in branches {
        match labels.get(label) {
            Some(&start) if start < next => loops.push(start..next),
            Some(&end) if only_rescales(&opcodes[next..end]) => is_skipped[next..end].fill(true),
            _ => {}
        }
    }
    let count = |range: Range<usize>| {
        let skipped = is_skipped[range.clone()].iter().filter(|&&it| it).count();
        let opcodes = &opcodes[range];
        Counts {
            instructions: opcodes.len() - skipped,
            skipped,
            matrix: opcodes.iter().filter(|opcode| opcode.ends_with("MMA")).count(),
            barriers: opcodes.iter().filter(|opcode| opcode.starts_with("BAR")).count(),
        }
    };
    let with_dots = loops.into_iter().map(count).filter(|it| it.matrix > 0);
    with_dots.min_by_key(|it| it.instructions).unwrap_or_else(|| count(0..opcodes.len()))
}

/// Whether they multiply and add floats, and otherwise only compare, move and branch.
fn only_rescales(opcodes: &[&str]) -> bool {
    let allowed = ["FMUL", "FADD", "FSETP", "MOV", "IMAD", "BRA", "BSSY", "BSYNC"];
    opcodes.contains(&"FMUL") && opcodes.iter().all(|opcode| allowed.contains(opcode))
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
        assert_eq!(
            main_loop(&sass),
            Counts { instructions: 4, skipped: 0, matrix: 1, barriers: 1 }
        );
        assert_eq!(main_loop(&lines("LDG, NOP, STG")).instructions, 2);
        let branching = |skipped: &str| {
            let counts =
                main_loop(&lines(&format!(".a:, HMMA, @P0 BRA `(.b), {skipped}, .b:, BRA `(.a)")));
            (counts.instructions, counts.skipped)
        };
        assert_eq!([branching("FMUL, FADD"), branching("FMUL, LDG.E")], [(3, 2), (5, 0)]);
    }
}
