//! `compare`: the cost model's predictions beside timings that others measured on real cards.

mod ladders;
mod sweep;

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tilewright_ir::{Target, apply};
use tilewright_model::{Problem, predict};
use tilewright_syntax::SourceFile;

use crate::output::{Failure, Report};
use crate::target::TargetArg;

#[derive(Args)]
pub struct CompareArgs {
    /// Timings of CLBlast's f32 matmul; without it, only the published ladders are compared
    #[arg(requires = "target")]
    csv: Option<PathBuf>,
    /// The card that they were measured on: `rtx_3090`, ..., or a target file
    #[arg(long, requires = "csv", value_parser = TargetArg::parse)]
    target: Option<TargetArg>,
    /// The side of the square matrices that were timed
    #[arg(long, default_value_t = 4096, value_parser = clap::value_parser!(i64).range(1..=1 << 24))]
    size: i64,
}

pub fn run(arguments: &CompareArgs) -> Result<Report, Failure> {
    let (mut text, mut json) = (String::new(), json!({}));
    if let Some((csv, target)) = arguments.csv.as_ref().zip(arguments.target.as_ref()) {
        (text, json["sweep"]) = sweep::compare(csv, target.load()?, arguments.size)?;
    }
    let ladders = ladders::compare()?;
    json["ladders"] = ladders.1;
    Ok(Report::new(text + &ladders.0, json))
}

/// A matrix multiplication, as someone else's code lays it out.
#[derive(Clone, Copy)]
struct Matmul {
    /// The element types of the operands and of the result.
    types: [&'static str; 2],
    /// The axes of `a`, `b` and `c`, the last of each contiguous.
    axes: [&'static str; 3],
}

impl Matmul {
    /// The predicted seconds for square matrices under `steps`, or why the compiler refuses them.
    fn seconds(self, steps: &str, target: Target, size: i64) -> Result<f64, String> {
        let Self { types: [from, to], axes: [a, b, c] } = self;
        let [shape_a, shape_b, shape_c] = self.axes.map(str::to_uppercase);
        let source = format!(
            "#[kernel] #[schedule({steps})]
            fn matmul(a: &Tensor<{from}, {shape_a}>, b: &Tensor<{from}, {shape_b}>, c: &mut Tensor<{to}, {shape_c}>) {{
                for (m, n) in blocks((tiles(M), tiles(N))) {{
                    let mut acc = full((m, n), 0.0f32);
                    for k in tiles(K) {{
                        acc += a.load(({a})).dot(b.load(({b})), k);
                    }}
                    c.store(({c}), acc.cast());
                }}
            }}"
        );
        let parsed = SourceFile::read(&source).and_then(|file| file.parse(0));
        let definition = parsed.map_err(|error| error.to_string())?.definition;
        let (kernel, schedule) = (&definition.variants[0].kernel, &definition.schedules[0]);
        let problem = Problem::new(&kernel.signature, |_| Some(size))?;
        // The prediction makes the backend's checks.
        apply(kernel, schedule, target, &|_| Ok(Vec::new()), &mut |_| ())
            .and_then(|scheduled| Ok(predict(&scheduled, &problem)?.seconds))
            .map_err(|refusal| refusal.message)
    }
}

/// The middle value, or the mean of the two there.
fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
