//! Runs `cargo-tilewright` as a user would.

#[cfg(target_os = "linux")]
mod c;
mod emulate;
mod kernels;
mod profile;
#[cfg(target_os = "linux")]
mod setup;
mod tune;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// What one run printed.
struct Ran {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Ran {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.err);
        self.out
    }

    #[track_caller]
    fn fails_with(self, words: &str) -> String {
        assert!(matches!(self.status, Some(1 | 2)), "{:?}\n{}{}", self.status, self.out, self.err);
        assert!(self.err.contains(words), "{}\nlacks: {words}", self.err);
        self.err
    }

    #[track_caller]
    fn json(&self) -> Value {
        let object: Value = serde_json::from_str(&self.out).expect(&self.err);
        assert_eq!(object["version"], 1);
        object
    }
}

/// The command with the arguments in `line`, as Cargo starts it in `folder`.
fn command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-tilewright"));
    command.current_dir(folder).arg("tilewright").args(line.split_whitespace());
    command
}

fn finish(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into());
    Ran { status: output.status.code(), out, err }
}

fn run(folder: &Path, line: &str) -> Ran {
    finish(&mut command(folder, line))
}

/// Says so past the harness, which hides what a passing test prints.
fn did_not_run(what: &str, why: impl std::fmt::Display) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "\n{what} DID NOT RUN: {why}");
}

#[test]
fn the_menu_lists_the_step_table() {
    let (text, json) =
        (run(Path::new("."), "menu").ok(), run(Path::new("."), "menu --json").json());
    for (place, step) in tilewright_schedule::steps::MENU.iter().enumerate() {
        assert!(text.contains(step.example) && text.contains(step.effect), "{}", step.name);
        assert_eq!(json["steps"][place]["name"], step.name);
    }
}

#[test]
fn doctor_says_what_is_missing_and_how_to_get_it() {
    let empty = tempfile::tempdir().unwrap();
    let bare = |line| {
        let mut command = command(empty.path(), line);
        command.env("TILEWRIGHT_NVRTC", empty.path()).env("PATH", empty.path());
        finish(command.env_remove("TILEWRIGHT_PYTHON"))
    };
    let text = bare("doctor").ok();
    for words in
        ["found   cpu", "missing nvrtc", "cargo tilewright setup", "missing gpu", "missing pip"]
    {
        assert!(text.contains(words), "{text}\nlacks: {words}");
    }
    assert_eq!(bare("doctor --json").json()["checks"][1]["found"], false);
}

#[test]
fn doctor_finds_nvrtc() {
    let text = run(Path::new("."), "doctor").ok();
    assert!(text.contains("found   nvrtc  NVRTC 1"), "{text}");
}
