//! Starts a child process that uses the card, and stops it if it hangs.
//!
//! It answers through files, since a pipe would tie the supervisor to a process that may never die.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tilewright_cuda::nvrtc::PATH_VARIABLE;
use tilewright_tests::Outcome;

use crate::options::Options;

/// The files of a mailbox. The first is made once the card is open.
pub const OPENED: &str = "opened";
pub const ANSWER: &str = "answer";
const OUTPUT: &str = "output";

pub const POLL: Duration = Duration::from_millis(10);
/// A driver that keeps no card ready takes many seconds to start.
const OPENING: Duration = Duration::from_secs(45);
/// A process that is stuck in the driver outlives a kill, and is then left behind.
const DYING: Duration = Duration::from_secs(5);
/// Enough for a panic's place, its message and its note.
const LAST_LINES: usize = 3;

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Passed(String),
    Failed(String),
    /// The card could not be opened, so this says nothing of the case.
    NoCard(String),
    /// Only from a survey.
    NoCompiler(String),
}

/// Starts this program again.
pub struct Launcher {
    pub program: PathBuf,
    /// Where a child looks for NVRTC, if not in the usual places.
    pub nvrtc: Option<OsString>,
    pub limit: Duration,
}

pub struct Child {
    process: process::Child,
    mailbox: TempDir,
    limit: Duration,
    deadline: Instant,
    has_card: bool,
    is_case: bool,
}

impl Launcher {
    pub fn new(options: &Options) -> Outcome<Self> {
        let limit = Duration::from_secs(options.limit.get().into());
        Ok(Self { program: env::current_exe()?, nvrtc: None, limit })
    }

    /// Runs `case`, or else surveys the machine.
    pub fn start(&self, case: Option<&str>) -> Outcome<Child> {
        let mailbox = TempDir::new()?;
        let output = File::create(mailbox.path().join(OUTPUT))?;
        let mut command = Command::new(&self.program);
        command.arg("--mailbox").arg(mailbox.path()).args(case.map(|it| format!("--case={it}")));
        command.args(env::args_os().skip(1)).env("RUST_BACKTRACE", "0");
        command.envs(self.nvrtc.iter().map(|places| (PATH_VARIABLE, places)));
        let process =
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).spawn();
        let process =
            process.map_err(|error| format!("cannot start {}: {error}", self.program.display()))?;
        let (is_case, deadline) = (case.is_some(), Instant::now() + OPENING);
        let limit = if is_case { self.limit } else { self.limit.max(OPENING) };
        Ok(Child { process, mailbox, limit, deadline, has_card: false, is_case })
    }
}

impl Child {
    /// Its answer, once it has ended or has been stopped.
    pub fn poll(&mut self) -> Outcome<Option<Answer>> {
        let status = self.process.try_wait()?;
        if !self.has_card && self.mailbox.path().join(OPENED).exists() {
            (self.has_card, self.deadline) = (true, Instant::now() + self.limit);
        }
        let ending = match status {
            Some(status) => format!("crashed ({status})"),
            None if Instant::now() < self.deadline => return Ok(None),
            None => {
                self.stop();
                let limit = if self.has_card { self.limit } else { OPENING };
                format!("hung, and was stopped after {} s", limit.as_secs())
            }
        };
        let read = |name| fs::read(self.mailbox.path().join(name)).unwrap_or_default();
        let output = String::from_utf8_lossy(&read(OUTPUT)).into_owned();
        let lines = Vec::from_iter(output.lines().filter(|line| !line.trim().is_empty()));
        let last_words = lines[lines.len().saturating_sub(LAST_LINES)..].join(" ");
        let with_output = |why: String| match last_words.is_empty() {
            true => why,
            false => format!("{why}; it printed: {last_words}"),
        };
        let has_ended_well = status.is_some_and(|it| it.success());
        Ok(Some(match serde_json::from_slice(&read(ANSWER)).ok() {
            Some(Answer::Failed(why)) => Answer::Failed(with_output(why)),
            Some(Answer::Passed(_)) if self.is_case && !has_ended_well => {
                Answer::Failed(with_output(format!("was right, but then {ending}")))
            }
            Some(answer) => answer,
            None if self.has_card => Answer::Failed(with_output(ending)),
            None => Answer::NoCard(with_output(format!("opening the card {ending}"))),
        }))
    }

    pub fn wait(mut self) -> Outcome<Answer> {
        loop {
            match self.poll()? {
                Some(answer) => return Ok(answer),
                None => thread::sleep(POLL),
            }
        }
    }

    fn stop(&mut self) {
        let given_up = Instant::now() + DYING;
        self.process.kill().ok();
        while matches!(self.process.try_wait(), Ok(None)) && Instant::now() < given_up {
            thread::sleep(POLL);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.kill().ok();
    }
}
