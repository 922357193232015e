//! The report, as Markdown.

use std::fmt::{self, Formatter};

use tilewright::{Card, Cuda, Device};
use tilewright_tests::{Case, Outcome};

use crate::cublas::Cublas;
use crate::timing::{BATCH_SECONDS, Comparison, ROUNDS, Seconds, Work};

/// Raised when a heading or a column changes.
const FORMAT: u32 = 1;

pub struct Report<'a> {
    pub gpu: &'a Cuda,
    pub cublas: &'a Outcome<Cublas<'a>>,
    pub checks: Vec<(Case, Outcome)>,
    /// How many cases there are, run or not.
    pub all_cases: usize,
    pub comparisons: Vec<Comparison>,
    pub has_model: bool,
}

impl Report<'_> {
    pub fn is_right(&self) -> bool {
        self.checks.iter().all(|(_, outcome)| outcome.is_ok())
            && self.comparisons.iter().all(|comparison| comparison.seconds.is_ok())
    }

    fn write_machine(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Card { name, architecture, multiprocessors, memory, driver_version, .. } =
            self.gpu.card();
        let (gib, target) = (*memory as f64 / f64::from(1 << 30), self.gpu.target());
        writeln!(f, "- Card: {name}, sm_{architecture}, {multiprocessors} SMs, {gib:.1} GiB")?;
        writeln!(
            f,
            "- Tilewright: {}, with the schedules for {target}",
            env!("CARGO_PKG_VERSION")
        )?;
        if let Some((major, minor)) = driver_version {
            writeln!(f, "- Driver: for CUDA {major}.{minor}")?;
        }
        if let Ok((major, minor)) = self.gpu.nvrtc_version() {
            writeln!(f, "- NVRTC: {major}.{minor}")?;
        }
        match self.cublas {
            Ok(cublas) => writeln!(f, "- cuBLAS: {}", cublas.version),
            Err(why) => writeln!(f, "- cuBLAS: not loaded; put it on the library path ({why})"),
        }
    }

    fn write_checks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let passed = self.checks.iter().filter(|(_, outcome)| outcome.is_ok()).count();
        let (failed, left) = (self.checks.len() - passed, self.all_cases - self.checks.len());
        writeln!(f, "\n## Cases\n\n{passed} passed, {failed} failed, {left} not run.\n")?;
        self.checks.iter().try_for_each(|(case, outcome)| match outcome {
            Ok(()) => writeln!(f, "- ok: {}", case.name()),
            Err(why) => writeln!(f, "- FAILED: {}: {why}", case.name()),
        })
    }
}

fn write_speeds(
    f: &mut impl fmt::Write,
    comparisons: &[Comparison],
    is_timed: bool,
) -> fmt::Result {
    writeln!(f, "\n## Speed\n")?;
    if is_timed {
        writeln!(
            f,
            "Measured by the host's clock: the median of {ROUNDS} batches of about {BATCH_SECONDS} s \
             or more, taken in turn. Triton has the fastest of its tiles.\n\n\
             | Kernel | Tilewright | Peer | Its figure | Speed over it | Goal on an H100 |\n\
             | --- | --- | --- | --- | --- | --- |"
        )?;
    } else {
        writeln!(f, "| Kernel | Tilewright | Peer | Its result |\n| --- | --- | --- | --- |")?;
    }
    for Comparison { what, work, peer, goal, seconds } in comparisons {
        let show = |seconds: f64| match (is_timed, *work) {
            (false, _) => "right".to_owned(),
            (_, Work::Flops(flops)) => {
                format!("{:.3} ms, {:.1} TFLOP/s", seconds * 1e3, flops / seconds / 1e12)
            }
            (_, Work::Bytes(bytes)) => {
                format!("{:.3} ms, {:.0} GB/s", seconds * 1e3, bytes / seconds / 1e9)
            }
        };
        write!(f, "| {what} |")?;
        match *seconds {
            Ok(Seconds { ours, theirs }) => {
                write!(
                    f,
                    " {} | {peer} | {} |",
                    show(ours),
                    theirs.map_or("not run".to_owned(), show)
                )?;
                if let Some(speed) = theirs.filter(|_| is_timed).map(|theirs| theirs / ours) {
                    let verdict = |goal| {
                        format!("{goal:.1}, {}", if speed >= goal { "met" } else { "missed" })
                    };
                    write!(f, " {speed:.2} | {} |", goal.map(verdict).unwrap_or_default())?;
                }
                writeln!(f)?;
            }
            Err(ref why) => writeln!(f, " FAILED: {why} |")?,
        }
    }
    Ok(())
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_emulated = self.gpu.card().name.starts_with("Emulated");
        writeln!(f, "# Tilewright GPU report (format {FORMAT})\n")?;
        if is_emulated {
            writeln!(f, "**Emulated.** Nothing here ran on a GPU, so no times are given.\n")?;
        }
        writeln!(f, "- Result: {}", if self.is_right() { "all right" } else { "FAILED" })?;
        self.write_machine(f)?;
        write_speeds(f, &self.comparisons, !is_emulated)?;
        if !self.has_model {
            writeln!(f, "\nNo language model was run: pass `--model`.")?;
        }
        self.write_checks(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timed_row_gives_rates_and_their_ratio() {
        let seconds = Ok(Seconds { ours: 0.002, theirs: Some(0.001) });
        let (what, work, mut text) = ("it".to_owned(), Work::Flops(2e9), String::new());
        let comparison = Comparison { what, work, peer: "cuBLAS", goal: Some(0.9), seconds };
        write_speeds(&mut text, &[comparison], true).unwrap();
        let row = "| it | 2.000 ms, 1.0 TFLOP/s | cuBLAS | 1.000 ms, 2.0 TFLOP/s | 0.50 | 0.9, missed |\n";
        assert!(text.ends_with(row), "{text}");
    }
}
