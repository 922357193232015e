//! The command `compare` sets the cost model's predictions beside timings that others measured on
//! real cards.

mod clblast;
mod ladders;
mod predict;
mod sweep;

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use tilewright_ir::words;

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
    text += &ladders.0;
    let times = ladders::prediction_times()?;
    let shown = times.map(|(size, seconds)| format!("{:.1} ms at {size}^3", seconds * 1e3));
    text += &format!(
        "\nParsing, scheduling and predicting the last took {} here.\n",
        words::list(shown)
    );
    json["prediction_times"] =
        times.iter().map(|(size, it)| json!({ "size": size, "seconds": it })).collect();
    Ok(Report::new(text, json))
}
