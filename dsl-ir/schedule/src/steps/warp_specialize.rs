//! `warp_specialize`: before, the threads that compute also start a pipeline's copies, and meet at a
//! barrier in each iteration; after, a further warp starts them all, and each slot changes hands
//! through two `mbarrier`s.

use tilewright_ir::{Diagnostic, StepCall, words};

use super::{Candidates, Draft, MachineKind, Step, tma};
use crate::{MAX_THREADS, Scheduled};

pub(super) static STEP: Step = Step {
    name: "warp_specialize",
    example: "warp_specialize",
    effect: "Gives the pipelines' copies to a warp of their own, so that the others never wait for one another.",
    refused: "The target is before sm_90, nothing is pipelined, a pipelined tensor lacks `tma`, or a copy depends on what the other warps compute.",
    machines: &[MachineKind::Gpu],
    keywords: &[],
    repeats: false,
    loses_accuracy: false,
    candidates: Candidates::new(|scope| STEP.offer_if(scope.has_tma(), true))
        .needing(&["pipeline", "tma"]),
    apply,
    check,
};

fn apply(draft: &mut Draft<'_>, call: &StepCall) -> Result<(), Diagnostic> {
    STEP.no_args(call)?;
    tma::require_engine(draft, call)?;
    draft.gpu.warp_specialize = true;
    Ok(())
}

fn check(scheduled: &Scheduled, call: &StepCall) -> Result<String, Diagnostic> {
    let kernel = &scheduled.kernel;
    let refuse = |message: String, help: String| Err(Diagnostic::new(call.pos, message).help(help));
    let pipelined = kernel.buffers.iter().map(|(_, it)| it).filter(|buffer| buffer.slots > 1);
    let mut by_threads = words::distinct(pipelined.map(|buffer| buffer.tensor));
    if by_threads.is_empty() {
        let message = "a producer would have nothing to do: no loop is pipelined";
        return refuse(message.to_owned(), "add `stage`, `pipeline` and `tma`".to_owned());
    }
    by_threads.retain(|tensor| !scheduled.gpu.tma.contains(tensor));
    let names: Vec<&str> =
        by_threads.iter().map(|&it| &*kernel.signature.params[it].name).collect();
    if !names.is_empty() {
        let message = format!(
            "a producer starts only the copy engine's copies, but threads copy {}",
            words::names(&names)
        );
        return refuse(message, format!("add `tma({})`", names.join(", ")));
    }
    if let Err(source) = kernel.producer_nodes() {
        let message = format!("a producer cannot run ahead: its copies depend on {source}");
        return refuse(message, "remove this step".to_owned());
    }
    let (producer, threads) = (scheduled.producer().expect("the step is on"), scheduled.threads());
    if threads + producer.threads > MAX_THREADS {
        let message = format!(
            "{threads} threads and a producer's {} exceed a block's {MAX_THREADS}",
            producer.threads
        );
        return refuse(message, "choose fewer warps".to_owned());
    }
    let warps = threads / scheduled.capabilities().subgroup;
    Ok(match producer.registers {
        None => {
            format!("A further warp starts the pipelined copies, for the {warps} that compute.")
        }
        Some((_, given)) => format!(
            "A further warpgroup starts the pipelined copies, and gives up registers so that each \
             thread of the {warps} warps that compute has {given}."
        ),
    })
}
