//! A graph in English.

use std::fmt::Write;

use tilewright_ir::{Machine, Wait, words};

use super::Graph;

/// The steps that are about how a launch of its own hands out blocks and copies.
const LAUNCH_STEPS: [&str; 5] = ["reorder", "group", "persistent", "tma", "warp_specialize"];

impl Graph<'_> {
    /// What a run does, and what each call waits for, in English.
    #[must_use]
    pub fn plan(&self) -> String {
        let (target, calls, pieces) = (self.device.target(), self.tasks.len(), self.pieces.len());
        if pieces > 0 && self.fused.as_ref().is_some_and(|fused| !fused.is_one_launch()) {
            return format!(
                "A graph of {calls} calls on {target} runs as a launch each, for want of NVRTC.\n"
            );
        }
        let mut text = format!(
            "A graph of {calls} calls on {target} runs as one launch, in {pieces} pieces.\n"
        );
        let temporaries = &self.temporaries;
        if temporaries.count > 0 {
            let [shared, separate] = [temporaries.shared_bytes, temporaries.separate_bytes]
                .map(|it| words::bytes(it as u64));
            let _ = writeln!(
                text,
                "Its {} temporaries share {shared}; apart they would take {separate}.",
                temporaries.count
            );
        }
        let is_used =
            |step: &&str| self.tasks.iter().any(|task| task.scheduled.step(step).is_some());
        let set_aside = words::names(LAUNCH_STEPS.into_iter().filter(is_used));
        if matches!(target.machine(), Machine::Gpu(_)) && !set_aside.is_empty() {
            let _ = writeln!(
                text,
                "The graph hands out the blocks and threads make the copies, in place of {set_aside}."
            );
        }
        for (launch, task) in self.tasks.iter().enumerate() {
            let own = &self.pieces[super::pieces::awaited(&self.pieces, Wait::Launch(launch))];
            let describe = |wait: &Wait| match *wait {
                Wait::Launch(other) => format!("all of call {}", other + 1),
                Wait::Piece(place) => format!("parts of call {}", self.pieces[place].launch + 1),
            };
            let waits = words::distinct(own.iter().flat_map(|piece| &piece.waits).map(describe));
            let name = &task.kernel().name;
            let _ = match (own.len(), words::list(waits)) {
                (0, _) => writeln!(text, "{}. `{name}` has no blocks.", launch + 1),
                (count, waits) if waits.is_empty() => {
                    writeln!(text, "{}. `{name}`, in {count}, starts at once.", launch + 1)
                }
                (count, waits) => {
                    writeln!(text, "{}. `{name}`, in {count}, waits for {waits}.", launch + 1)
                }
            };
        }
        text
    }
}
