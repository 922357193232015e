//! Checks and times Tilewright on a real GPU, and writes a report.
//!
//! Once built, it needs only NVIDIA's driver and NVRTC, and cuBLAS for the comparison.

mod attention;
mod cublas;
mod decoding;
mod driver;
mod products;
mod report;
mod rows;
mod timing;

use std::fs::{self, OpenOptions};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tilewright::{Cuda, f16};
use tilewright_tests::{Case, Outcome, Runner, cases};

use crate::attention::Triton;
use crate::cublas::Cublas;
use crate::decoding::Decoder;
use crate::driver::Context;
use crate::report::Report;

/// Checks every example kernel on a GPU, times matmul beside cuBLAS, attention beside Triton,
/// softmax and the norms beside a copy, and a language model fused and not, and writes a report.
///
/// Exits with 1 if anything was wrong, and with 2 if it could not run.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// The GPU's number
    #[arg(long, default_value_t = 0)]
    gpu: usize,
    /// Where to write the report
    #[arg(long, default_value = "tilewright-gpu-report.md")]
    report: PathBuf,
    /// Check only the cases whose names contain one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// The sizes of the square products to time
    #[arg(long, value_delimiter = ',', default_value = "4096,8192")]
    sizes: Vec<NonZeroU16>,
    /// The folder of kernels that `examples/triton/run` had Triton compile
    #[arg(long)]
    triton: Option<PathBuf>,
    /// A folder with the config.json and model.safetensors of SmolLM2, to decode with
    #[arg(long)]
    model: Option<PathBuf>,
    /// How many tokens it decodes
    #[arg(long, default_value = "64")]
    decoded: NonZeroU16,
    /// The heads of the attention to time
    #[arg(long, default_value = "64")]
    heads: NonZeroU16,
    /// Its tokens. Triton's kernels need a multiple of 128
    #[arg(long, default_value = "4096")]
    tokens: NonZeroU16,
    /// The rows of the softmax and the norms to time
    #[arg(long, default_value = "32768")]
    rows: NonZeroU16,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

/// Whether all was right.
fn run(options: &Options) -> Outcome<bool> {
    let chosen = choose_cases(&options.only)?;
    let gpu = Cuda::new(options.gpu)?;
    gpu.nvrtc_version()?;
    let unwritable = |error| format!("cannot write {}: {error}", options.report.display());
    // A bad path should fail now, and an earlier report last until there is a new one.
    OpenOptions::new().append(true).create(true).open(&options.report).map_err(unwritable)?;

    let context = Context::enter(options.gpu)?;
    let tritons = options.triton.as_ref().map(|cases| Triton::load_all(&context, cases));
    let tritons = tritons.transpose()?.unwrap_or_default();

    let decoder =
        options.model.as_ref().map(|it| Decoder::on_cpu(it, options.decoded.get().into()));
    let decoder = decoder.transpose()?;

    let checks = check(&gpu, &chosen);
    let cublas = Cublas::open(&context);
    let mut comparisons = Vec::new();
    let mut add = |comparison: timing::Comparison| {
        eprintln!("timed  {}", comparison.what);
        comparisons.push(comparison);
    };
    let count = |option: NonZeroU16| usize::from(option.get());
    for &size in &options.sizes {
        add(products::measure::<f16>(&gpu, cublas.as_ref().ok(), count(size)));
        add(products::measure::<f32>(&gpu, cublas.as_ref().ok(), count(size)));
    }
    for depth in [64, 128] {
        let shape = [count(options.heads), count(options.tokens), depth];
        add(attention::measure(&gpu, &context, &tritons, shape));
    }
    for kernel in rows::KERNELS {
        add(rows::measure(&gpu, &context, kernel, count(options.rows)));
    }
    if let Some(decoder) = &decoder {
        add(decoder.measure(&gpu));
    }
    let (all_cases, has_model) = (cases().len(), decoder.is_some());
    let report = Report { gpu: &gpu, cublas: &cublas, checks, all_cases, comparisons, has_model };
    print!("{report}");
    fs::write(&options.report, report.to_string()).map_err(unwritable)?;
    Ok(report.is_right())
}

fn choose_cases(filters: &[String]) -> Outcome<Vec<Case>> {
    let matches = |case: &Case, filter: &String| case.name().contains(filter);
    let mut chosen = cases();
    if let Some(filter) = filters.iter().find(|it| !chosen.iter().any(|case| matches(case, it))) {
        return Err(format!("no case has `{filter}` in its name; try `examples::matmul`").into());
    }
    chosen.retain(|case| filters.is_empty() || filters.iter().any(|it| matches(case, it)));
    Ok(chosen)
}

fn check(gpu: &Cuda, chosen: &[Case]) -> Vec<(Case, Outcome)> {
    let runner = Runner::on(gpu.clone());
    let run = |&case: &Case| {
        let outcome = case.run(&runner);
        eprintln!("{} {}", if outcome.is_ok() { "ok    " } else { "FAILED" }, case.name());
        (case, outcome)
    };
    chosen.iter().map(run).collect()
}
