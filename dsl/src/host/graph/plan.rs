//! Describes a graph in English: its pieces, its temporaries, and what each call waits for.

use std::collections::HashSet;
use std::fmt::Write;

use tilewright_ir::{Machine, Wait, words};

use super::Graph;

/// The steps that are about how a launch of its own hands out blocks and copies.
const LAUNCH_STEPS: [&str; 5] = ["reorder", "group", "persistent", "tma", "warp_specialize"];

impl Graph<'_> {
    /// What a run does, and what each call waits for, in English.
    #[must_use]
    pub fn plan(&self) -> String {
        let (target, calls, pieces) = (self.device.target(), self.calls.len(), self.pieces.len());
        if pieces > 0 && self.fused.as_ref().is_some_and(|fused| !fused.is_one_launch()) {
            return format!(
                "A graph of {calls} calls on {target} runs as a launch each, for want of NVRTC.\n"
            );
        }
        let mut text = format!(
            "A graph of {calls} calls on {target} runs as one launch, in {pieces} pieces.\n"
        );
        let temporaries = &self.temporaries;
        if temporaries.count() > 0 {
            let [shared, separate] = [temporaries.shared_bytes, temporaries.separate_bytes]
                .map(|it| words::bytes(it as u64));
            let _ = writeln!(
                text,
                "Its {} temporaries share {shared}; apart they would take {separate}.",
                temporaries.count()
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
        // A clearing has the number of the call that it comes before.
        let numbers = self.tasks.iter().scan(1, |next, task| {
            Some(std::mem::replace(next, *next + usize::from(task.cleared().is_none())))
        });
        let numbers: Vec<usize> = numbers.collect();
        for (launch, task) in self.tasks.iter().enumerate() {
            let own = &self.pieces[super::pieces::awaited(&self.pieces, Wait::Launch(launch))];
            let mut seen = HashSet::new();
            let waits = own.iter().flat_map(|piece| &piece.waits).map(|wait| match *wait {
                Wait::Launch(other) => ("all", other),
                Wait::Piece(place) => ("parts", self.pieces[place].launch),
            });
            let waits = waits.filter(|&wait| seen.insert(wait)).map(|(part, other)| {
                let clearing = self.tasks[other].cleared().map_or("", |_| "a clearing before ");
                format!("{part} of {clearing}call {}", numbers[other])
            });
            let subject = match task.cleared() {
                Some(tensor) => {
                    let elements: i64 = tensor.axes().map(|(len, _)| len).product();
                    let bytes = words::bytes(elements as u64 * tensor.dtype.bytes());
                    format!("A clearing of {bytes} that may be read unwritten")
                }
                None => format!("{}. `{}`", numbers[launch], task.kernel().name),
            };
            let _ = match (own.len(), words::list(waits)) {
                (0, _) => writeln!(text, "{subject} has no blocks."),
                (count, waits) if waits.is_empty() => {
                    writeln!(text, "{subject}, in {count}, starts at once.")
                }
                (count, waits) => writeln!(text, "{subject}, in {count}, waits for {waits}."),
            };
        }
        text
    }
}
