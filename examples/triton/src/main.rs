//! Prints the figures of Triton's machine code beside ours. `run`, beside this crate, sets it up.

mod ours;
mod rows;
mod sass;

use std::path::{Path as FilePath, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use rows::Row;
use sass::{Assembled, Result, Tools};
use serde::Deserialize;
use tilewright_emulator::Counters;
use tilewright_emulator::case::Case;
use tilewright_ir::Target;

/// Our main loop may have this many times Triton's instructions on one row.
const MOST_ON_A_ROW: f64 = 1.1;

/// Assembles Triton's kernels and ours with one ptxas, and runs both on the emulator. It exits with
/// an error if a goal is missed.
#[derive(Parser)]
struct Options {
    /// The folder that `cases.py` wrote. Each kernel's source, PTX and SASS are left there
    #[arg(long)]
    cases: PathBuf,
    /// Leaves out the general form, which takes longest
    #[arg(long)]
    fast_only: bool,
    /// Runs only the rows whose folders' names contain one of these
    rows: Vec<String>,
}

/// What `case.json` says of a launch.
#[derive(Deserialize)]
struct Described {
    entry: String,
    block: [u32; 3],
    shared_bytes: u32,
}

/// The figures of one kernel.
struct Figures {
    assembled: Assembled,
    shared_bytes: u32,
    resident_blocks: u32,
    counters: Counters,
}

impl Figures {
    fn print(&self, label: &str, maker: &str) {
        let (Assembled { resources, main_loop, .. }, traffic) =
            (&self.assembled, self.counters.traffic);
        println!(
            "| {label} | {maker} | {} | {} | {} | {} | {} | {} | {} | {} | {} | {} | {} |",
            main_loop.instructions,
            main_loop.skipped,
            main_loop.matrix,
            main_loop.barriers,
            resources.registers,
            resources.spill_store_bytes,
            self.shared_bytes,
            self.resident_blocks,
            self.counters.instructions,
            traffic.bank_conflicts,
            traffic.sectors_moved - traffic.sectors_needed,
        );
    }

    /// Our instructions in the main loop, over Triton's.
    fn ratio(&self, triton: &Self) -> f64 {
        self.assembled.main_loop.instructions as f64
            / triton.assembled.main_loop.instructions as f64
    }

    fn missed_goals(&self, triton: &Self) -> Vec<&'static str> {
        let (ours, theirs, traffic) = (&self.assembled, &triton.assembled, self.counters.traffic);
        let spills = |it: &Assembled| it.resources.spill_store_bytes > 0;
        let goals = [
            (ours.main_loop.matrix != theirs.main_loop.matrix, "the loops do different work"),
            (self.ratio(triton) > MOST_ON_A_ROW, "too many instructions"),
            (ours.main_loop.barriers > theirs.main_loop.barriers, "more barriers"),
            (spills(ours) && !spills(theirs), "spills"),
            (ours.is_serialised, "`wgmma` is serialised"),
            (self.resident_blocks < triton.resident_blocks, "fewer resident blocks"),
            (traffic.bank_conflicts > 0, "bank conflicts"),
            (traffic.sectors_moved > traffic.sectors_needed, "wasted sectors"),
        ];
        goals.into_iter().filter_map(|(is_missed, goal)| is_missed.then_some(goal)).collect()
    }
}

fn read<T: serde::de::DeserializeOwned>(file: &FilePath) -> Result<T> {
    let text =
        std::fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(serde_json::from_str(&text)?)
}

/// Triton's figures for `row`, then ours, and unless it is `fast_only` those of our general form.
fn measure(row: &Row, case: &FilePath, fast_only: bool) -> Result<Vec<Figures>> {
    let (tools, described): (Tools, Described) =
        (read(&case.join("tools.json"))?, read(&case.join("case.json"))?);
    let target = Target::of_architecture(row.architecture).ok_or("there is no such GPU")?;
    let figures = |ran: ours::Ran| -> Result<Figures> {
        let ours::Ran { ptx, entry, threads, shared_bytes, counters } = ran;
        let assembled = tools.assemble(&ptx, &entry, row.architecture, &case.join(&entry))?;
        let (gpu, registers) = (target.gpu().ok_or("it is no GPU")?, assembled.resources.registers);
        let resident_blocks = gpu.resident_blocks(threads, registers, shared_bytes.into());
        Ok(Figures { assembled, shared_bytes, resident_blocks, counters })
    };
    let (report, theirs) =
        (Case::load(case)?.run()?, std::fs::read_to_string(case.join("kernel.ptx"))?);
    let counters = report.counters.clone().filter(|_| report.passed).ok_or(report.to_string())?;
    let version =
        |ptx: &str| ptx.lines().find(|line| line.starts_with(".version")).map(str::to_owned);
    let known = version(&theirs).ok_or("Triton's PTX has no version")?;
    let Described { entry, block: [threads, ..], shared_bytes } = described;
    let mut all = vec![figures(ours::Ran { ptx: theirs, entry, threads, shared_bytes, counters })?];
    for is_general in [false, true].into_iter().take(if fast_only { 1 } else { 2 }) {
        let mut ran = ours::run(row, is_general, target, case)?;
        // Triton's ptxas may be older than NVRTC. It would refuse any instruction that it lacks.
        ran.ptx = ran.ptx.replacen(&version(&ran.ptx).ok_or("our PTX has no version")?, &known, 1);
        all.push(figures(ran)?);
    }
    Ok(all)
}

/// Whether every goal is met.
fn compare(options: &Options) -> Result<bool> {
    let mut rows = rows::rows();
    rows.retain(|row| {
        options.rows.is_empty() || options.rows.iter().any(|it| row.case.contains(it))
    });
    if rows.is_empty() {
        return Err(format!("no row's name contains any of {:?}", options.rows).into());
    }
    println!(
        "Loop, Skipped, Matrix and Barriers count static SASS instructions. The last three columns are emulated.\n"
    );
    println!(
        "| Kernel (warps, stages) | Code | Loop | Skipped | Matrix | Barriers | Registers | Spilled bytes | Shared bytes \
         | Resident blocks | PTX instructions run | Bank conflicts | Wasted sectors |\n|{}",
        " --- |".repeat(13)
    );
    let (mut ratios, mut misses) = (Vec::new(), Vec::new());
    for row in &rows {
        let all = measure(row, &options.cases.join(row.case), options.fast_only)
            .map_err(|error| format!("{}: {error}", row.case))?;
        let ratio = all[1].ratio(&all[0]);
        let makers = ["Triton".to_owned(), format!("Ours ({ratio:.2})"), "General form".to_owned()];
        for ((figures, maker), label) in all.iter().zip(makers).zip([row.label, "", ""]) {
            figures.print(label, &maker);
        }
        ratios.push(ratio);
        misses.extend(
            all[1].missed_goals(&all[0]).into_iter().map(|goal| format!("{}: {goal}", row.case)),
        );
    }
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("\nOur loops have {mean:.3} times Triton's instructions, in geometric mean.");
    misses.extend((mean > 1.0).then(|| "the geometric mean is over 1".to_owned()));
    misses.iter().for_each(|miss| println!("Missed: {miss}."));
    Ok(misses.is_empty())
}

fn main() -> ExitCode {
    let met = compare(&Options::parse()).inspect_err(|error| eprintln!("error: {error}"));
    if met.is_ok_and(|met| met) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
