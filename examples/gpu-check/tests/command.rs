//! The command, against a stand-in for NVIDIA's driver and for cuBLAS.

#[path = "../../smollm/tests/tiny/files.rs"]
mod tiny_model;

use std::fs;
use std::path::Path;

use tilewright_test_driver::{Installation, MEMORY_VARIABLE};

const TRITON_ATTENTION: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../backend-cuda/emulator/tests/corpus/attention_causal_sm80"
);
const EARLIER_REPORT: &str = "an earlier report";

struct Run {
    code: Option<i32>,
    errors: String,
    report: String,
}

fn run(libraries: &Installation, memory: &str, arguments: &str) -> Run {
    let report = libraries.folder().join("tilewright-gpu-report.md");
    fs::write(&report, EARLIER_REPORT).unwrap();
    let mut command = libraries.command(env!("CARGO_BIN_EXE_tilewright-gpu-check"));
    command.current_dir(libraries.folder()).env(MEMORY_VARIABLE, memory);
    let small = ["--heads=1", "--tokens=64", "--rows=2"];
    let output = command.args(small).args(arguments.split(' ')).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    Run { code: output.status.code(), errors, report: fs::read_to_string(report).unwrap() }
}

impl Run {
    #[track_caller]
    fn assert_reports(&self, code: i32, parts: &[&str]) {
        let Self { errors, report, .. } = self;
        let is_complete = parts.iter().all(|part| report.contains(part));
        assert!(self.code == Some(code) && is_complete, "{errors}\n{report}");
    }
}

#[test]
fn an_emulated_report_names_the_card_and_gives_no_times() {
    let libraries = Installation::complete();
    let case = libraries.folder().join("triton/attention");
    fs::create_dir_all(&case).unwrap();
    for file in ["case.json", "kernel.ptx"] {
        fs::copy(Path::new(TRITON_ATTENTION).join(file), case.join(file)).unwrap();
    }
    tiny_model::write(libraries.folder(), &serde_json::json!({}));
    let arguments = "--only saxpy,strides --sizes 48 --triton triton --model . --decoded 1";
    let run = run(&libraries, "99000000", arguments);
    let rows = [
        "a token of the language model, fused | right | unfused | right |",
        "f16, 48x48x48 | right | cuBLAS | right |",
        "f32, 48x48x48 | right | cuBLAS | right |",
        "1x64x64 | right | Triton | right |",
        "1x64x128 | right | Triton | not run |",
        "| layer norm, f32, 2x4096 | right | a copy | right |",
    ];
    run.assert_reports(0, &["**Emulated.**", "Emulated h100, sm_90", "ok: examples::saxpy"]);
    run.assert_reports(0, &rows);
    assert!(!run.report.contains(" ms") && !run.report.contains("FLOP"), "{}", run.report);
}

#[test]
fn it_says_so_if_cublas_is_absent() {
    run(&Installation::without_cublas(), "99000000", "--only saxpy --sizes 16").assert_reports(
        0,
        &[
            "cuBLAS: not loaded",
            "No language model was run",
            "16x16x16 | right | cuBLAS | not run |",
        ],
    );
}

#[test]
fn failures_are_in_the_report_and_the_exit_code() {
    run(&Installation::complete(), "1024", "--only saxpy --sizes 64")
        .assert_reports(1, &["Result: FAILED", "FAILED: examples::saxpy", "x64 | FAILED: out of"]);
}

#[test]
fn if_it_cannot_run_it_says_why_and_keeps_the_last_report() {
    let attempts = [
        (Installation::empty(), "--gpu 0", "driver (libcuda) was not found"),
        (Installation::complete(), "--gpu 5", "there is no GPU 5"),
        (Installation::complete(), "--only saxpy,nonsense", "no case has `nonsense`"),
        (Installation::complete(), "--triton missing", "cannot read missing"),
        (Installation::complete(), "--triton .", "has no attention for this card"),
        (Installation::complete(), "--model missing", "missing/config.json"),
        (Installation::complete(), "--sizes 0", "--sizes"),
        (Installation::complete(), "--report missing/report.md", "cannot write missing/report.md"),
    ];
    for (libraries, arguments, reason) in attempts {
        let run = run(&libraries, "1024", arguments);
        run.assert_reports(2, &[EARLIER_REPORT]);
        assert!(run.errors.contains(reason), "{}", run.errors);
    }
}
