//! `profile`: the predicted time of one launch, and what limits it.

use clap::Args;
use serde_json::{Map, json};
use tilewright_ir::Target;
use tilewright_model::predict;

use crate::output::{Failure, Report};
use crate::selection::{KernelArgs, Selection, title};

#[derive(Args)]
pub struct ProfileArgs {
    #[command(flatten)]
    kernel: KernelArgs,
}

pub fn run(arguments: &ProfileArgs) -> Result<Report, Failure> {
    let selection = Selection::new(&arguments.kernel, Target::CPU)?;
    let (variant, scheduled, problem) = selection.launch()?;
    let prediction = predict(scheduled, &problem).map_err(|it| selection.source.failure(&it))?;
    let (seconds, bottleneck) = (prediction.seconds, prediction.bottleneck.name(selection.target));
    let share = prediction.roofline.seconds() / seconds;
    let text = format!(
        "{}: predicted {:.3} ms, {:.0}% of the roofline, limited by {bottleneck}\n",
        title(variant, scheduled),
        seconds * 1e3,
        share * 100.0
    );
    let counters = Map::from_iter(
        prediction.counters.named().map(|(name, count)| (name.into(), count.into())),
    );
    Ok(Report::new(
        text,
        json!({ "predicted_seconds": seconds, "bottleneck": bottleneck, "counters": counters }),
    ))
}
