//! Every command gives its result both as text and as JSON. This prints the form that the user
//! asked for.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

/// Of every object that `--json` prints. It changes when a field goes or changes its meaning.
const JSON_VERSION: u32 = 1;

/// The result of a command that ran to its end.
pub struct Report {
    /// For people, or the bytes of a binary format.
    pub text: Vec<u8>,
    /// An object.
    pub json: Value,
    /// Whether the exit status is 0.
    pub passed: bool,
}

impl Report {
    pub fn new(text: impl Into<Vec<u8>>, json: Value) -> Self {
        Self { text: text.into(), json, passed: true }
    }
}

/// Why a command could not do its work.
#[derive(Debug)]
pub struct Failure {
    pub message: String,
    /// For a mistake in a source file.
    pub place: Option<Box<Place>>,
}

/// Where a mistake lies.
#[derive(Debug)]
pub struct Place {
    pub file: String,
    /// Both are counted from 1.
    pub line: usize,
    pub column: usize,
    /// The message with the source line, as rustc would show it.
    pub rendered: String,
}

impl<T: Into<String>> From<T> for Failure {
    fn from(message: T) -> Self {
        Self { message: message.into(), place: None }
    }
}

/// Prints the outcome of a command, and gives its exit status.
pub fn print(outcome: Result<Report, Failure>, as_json: bool) -> ExitCode {
    let passed = outcome.as_ref().is_ok_and(|report| report.passed);
    let written = match (outcome, as_json) {
        (Ok(report), false) => write_out(&report.text),
        (Ok(report), true) => write_json(report.json),
        (Err(Failure { message, place }), false) => {
            let text = place.map_or_else(|| format!("error: {message}"), |place| place.rendered);
            writeln!(io::stderr(), "{text}")
        }
        (Err(Failure { message, place }), true) => write_json(match place {
            Some(at) => json!({
                "error": { "message": message, "file": at.file, "line": at.line, "column": at.column }
            }),
            None => json!({ "error": { "message": message } }),
        }),
    };
    match written {
        // A reader such as `head` may stop early.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write the output: {error}");
            ExitCode::FAILURE
        }
        _ if passed => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn write_json(mut object: Value) -> io::Result<()> {
    if object.get("version").is_none() {
        object["version"] = JSON_VERSION.into();
    }
    write_out(format!("{object:#}\n").as_bytes())
}

fn write_out(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}
