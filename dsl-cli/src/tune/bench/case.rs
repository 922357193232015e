//! Runs `tune` on one case of the benchmark, as a user's command line would.

use std::path::Path;
use std::time::Instant;

use clap::Parser;
use serde_json::Value;
use tilewright_ir::{StepCall, Target};

use crate::output::Failure;
use crate::selection::Selection;
use crate::tune::edit::Original;
use crate::tune::memory::Memory;
use crate::tune::task::Task;
use crate::tune::{TuneArgs, search};

/// A line of a table, as Markdown and as JSON.
pub type Row = (String, Value);

/// One launch on one target, as the command line names it.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub file: &'a Path,
    pub kernel: &'a str,
    pub set: &'a str,
    pub target: &'a str,
}

/// What one whole `tune` gave.
pub struct Tuned {
    pub steps: Vec<StepCall>,
    pub seconds: f64,
    /// Of the schedule that the source has.
    pub seconds_before: f64,
    pub seconds_to_tune: f64,
}

#[derive(Parser)]
struct TuneLine {
    #[command(flatten)]
    arguments: TuneArgs,
}

impl Case<'_> {
    fn arguments(&self, options: &[&str]) -> Result<TuneArgs, String> {
        let file = self.file.to_string_lossy();
        let words = ["tune", &file, self.kernel, "--target", self.target, "--set", self.set];
        let line = TuneLine::try_parse_from([&words, options].concat());
        line.map(|it| it.arguments).map_err(|error| error.to_string())
    }

    pub fn task(&self) -> Result<Task, Failure> {
        Task::new(&Selection::new(&self.arguments(&[])?.kernel, Target::CPU)?)
    }

    /// Runs `tune` with these options and no earlier winners, from reading the file to the checks.
    pub fn tune(&self, options: &[&str]) -> Result<Tuned, Failure> {
        let (started, task, original) = (Instant::now(), self.task()?, Original::read(self.file)?);
        let summary = search(&self.arguments(options)?, &[], &task, &original, &Memory::default())?;
        summary.error.map_or(Ok(()), Err)?;
        let lacks = |what| format!("`{}` on {} has no {what}", self.kernel, self.target);
        let winner = summary.finals.winner.ok_or_else(|| lacks("winner"))?;
        Ok(Tuned {
            steps: winner.scheduled.steps,
            seconds: winner.seconds,
            seconds_before: summary.finals.before.ok_or_else(|| lacks("schedule"))?,
            seconds_to_tune: started.elapsed().as_secs_f64(),
        })
    }
}
