//! The command `doctor` reports what was found on this machine, and what is missing.

use std::num::NonZero;
use std::process::{Command, Stdio};

use serde_json::json;
use tilewright_cpu::runtime::InstructionSet;
use tilewright_cuda::nvrtc::Nvrtc;
use tilewright_ir::{Target, words};

use crate::output::Report;
use crate::pip::Pip;

struct Finding {
    name: &'static str,
    /// What was found, or else what to do.
    outcome: Result<String, String>,
}

pub fn run() -> Report {
    let pip = Pip::find().map(|pip| format!("version {}, which `setup` uses", pip.version));
    let mut findings = vec![Finding { name: "cpu", outcome: Ok(cpu()) }];
    findings.extend(nvrtc().into_iter().map(|outcome| Finding { name: "nvrtc", outcome }));
    findings
        .extend([Finding { name: "gpu", outcome: gpus() }, Finding { name: "pip", outcome: pip }]);

    let (mut text, mut entries) = (String::new(), Vec::new());
    for Finding { name, outcome } in &findings {
        let (Ok(detail) | Err(detail)) = outcome;
        let state = if outcome.is_ok() { "found" } else { "missing" };
        text += &format!("{state:8}{name:7}{}\n", detail.replace('\n', &format!("\n{:15}", "")));
        entries.push(json!({ "name": name, "found": outcome.is_ok(), "detail": detail }));
    }
    Report::new(text, json!({ "checks": entries }))
}

fn cpu() -> String {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
    format!("{}, {threads} threads, {} vectors", std::env::consts::ARCH, InstructionSet::best())
}

/// Each version that loads, and then the targets that none of them compiles for.
fn nvrtc() -> Vec<Result<String, String>> {
    let all = match Nvrtc::all() {
        Ok(all) => all,
        Err(error) => return vec![Err(error.to_string())],
    };
    let mut outcomes =
        Vec::from_iter(all.iter().map(|it| Ok(format!("{it}, at {}", it.path().display()))));
    let is_uncovered = |target: &&Target| {
        target.gpu().is_some_and(|gpu| !all.iter().any(|nvrtc| nvrtc.supports(gpu.architecture)))
    };
    let uncovered = words::list(Target::ALL.iter().filter(is_uncovered));
    if !uncovered.is_empty() {
        outcomes.push(Err(format!("none compiles for {uncovered}; run `cargo tilewright setup`")));
    }
    if all.iter().all(Nvrtc::has_known_faults) {
        let advice = "NVIDIA's notes say that 12.8 to 13.2 can assemble wrong code; run `cargo \
                      tilewright setup` for a later one";
        outcomes.push(Err(advice.to_owned()));
    }
    outcomes
}

/// The cards that NVIDIA's driver lists.
fn gpus() -> Result<String, String> {
    let query = ["--query-gpu=name,driver_version", "--format=csv,noheader"];
    let output = Command::new("nvidia-smi").args(query).stdin(Stdio::null()).output();
    let listed = output.ok().filter(|output| output.status.success());
    let listed = listed
        .map(|output| String::from_utf8_lossy(&output.stdout).trim().replace(", ", ", driver "));
    listed.filter(|cards| !cards.is_empty()).ok_or_else(|| {
        "`nvidia-smi` lists no NVIDIA card; `Cpu`, `Sim`, `emit` and `emulate` need none".to_owned()
    })
}
