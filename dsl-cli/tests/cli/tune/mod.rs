//! `tune`.

mod files;
mod llm;
#[cfg(target_os = "linux")]
mod measured;
mod own_steps;
mod searches;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Ran, command, finish};

/// Row sums, with a poor schedule. Trainium's searches are quick, and need no NVRTC.
const SUMS: &str = "#[kernel]
#[schedule(target = trainium, tile(m = 1, n = 8))]
fn sums(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        let mut sum = full(m, 0.0f32);
        for n in tiles(N) {
            sum += x.load((m, n)).sum_over(n);
        }
        y.store(m, sum);
    }
}
";
const MATMUL: &str = "#[kernel]
fn matmul(a: &Tensor<f16, M, K>, b: &Tensor<f16, K, N>, c: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let mut acc = full((m, n), 0.0f32);
        for k in tiles(K) {
            acc += a.load((m, k)).dot(b.load((k, n)), k);
        }
        c.store((m, n), acc);
    }
}";
const LAUNCH: &str = "sums --target trainium --set M=256,N=512";

/// A source file, in a folder that also holds the tuner's cache.
struct Project(TempDir);

impl Project {
    fn new(source: &str) -> Self {
        let project = Self(TempDir::new().unwrap());
        fs::write(project.file(), source).unwrap();
        project
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("my kernels.rs")
    }

    fn text(&self) -> String {
        fs::read_to_string(self.file()).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = command(self.0.path(), "tune");
        command.arg(self.file()).args(line.split_whitespace());
        for variable in ["URL", "MODEL", "KEY"] {
            command.env_remove(format!("TILEWRIGHT_LLM_{variable}"));
        }
        command.env("TILEWRIGHT_CACHE", self.0.path().join("cache"));
        command
    }

    fn tune(&self, line: &str) -> Ran {
        finish(&mut self.command(line))
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        let ran = self.tune(&format!("{line} --json"));
        assert_eq!(ran.status, Some(0), "{}{}", ran.out, ran.err);
        ran.json()
    }
}

fn seconds(result: &Value) -> f64 {
    result["seconds"].as_f64().unwrap()
}
