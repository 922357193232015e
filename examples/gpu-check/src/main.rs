//! Checks and times Tilewright on a real GPU, and writes a report.
//!
//! Once built, it needs only NVIDIA's driver and NVRTC, and cuBLAS for the comparison. The first
//! process never calls the driver, so nothing that a card does can stop it.

mod attention;
mod child;
mod cublas;
mod decoding;
mod driver;
mod kernel_file;
mod machine;
mod options;
mod places;
mod plan;
mod products;
mod report;
mod risks;
mod rows;
mod serve;
mod supervisor;
mod timing;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use tilewright_tests::Outcome;

use crate::child::Launcher;
use crate::options::Options;
use crate::report::{Report, say};

const CANNOT_RUN: u8 = 2;
const UNFINISHED: u8 = 3;

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match &options.mailbox {
        Some(mailbox) => serve::serve(&options, mailbox).map(|()| ExitCode::SUCCESS),
        None => run(&options),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(CANNOT_RUN)
    })
}

fn run(options: &Options) -> Outcome<ExitCode> {
    let deadline = Instant::now() + Duration::from_secs(60) * options.minutes.get().into();
    let chosen = plan::chosen(options)?;
    if options.list {
        chosen.iter().for_each(|case| say(&case.name));
        return Ok(ExitCode::SUCCESS);
    }
    let mut launcher = Launcher::new(options)?;
    let machine = machine::survey(&mut launcher)?;
    let mut report = Report::open(&options.report, &machine)?;

    // A kernel file may have changed, so it is timed anew.
    let is_file = options.command.is_some();
    let due =
        Vec::from_iter(chosen.iter().filter(|it| is_file || report.passed(&it.name).is_none()));
    if due.len() < chosen.len() {
        let (done, path) = (chosen.len() - due.len(), options.report.display());
        say(&format!("{path} has {done} of these cases already. Remove a line to run it again."));
    }
    let ran = supervisor::run(options, &launcher, due, deadline, &mut report);
    let all = plan::all(options);
    report.close(all.iter().filter(|it| report.passed(&it.name).is_none()).count())?;
    ran?;

    let results = Vec::from_iter(chosen.iter().map(|it| report.passed(&it.name)));
    if results.contains(&None) {
        say(
            "No further case fits in --minutes at this --limit. The same command resumes the report.",
        );
    }
    Ok(if results.contains(&Some(false)) {
        ExitCode::FAILURE
    } else if results.contains(&None) {
        ExitCode::from(UNFINISHED)
    } else {
        ExitCode::SUCCESS
    })
}
