//! Predicts the time of a graph, both fused into one launch and as separate launches, by playing its
//! pieces in order with the waits between them.

use std::fmt;

use tilewright_ir::{Piece, Target, Wait};

use crate::Prediction;
use crate::profile::timeline::{Slice, Timeline};

/// A piece learns that another has finished through this many round trips to the shared cache: the
/// count goes up, a poll sees it, and the next piece's description is read.
const TRIPS_FOR_A_WAIT: f64 = 3.0;

/// The predicted time of a graph, fused and as separate launches. It displays as a sentence.
#[derive(Clone, Debug)]
pub struct GraphProfile {
    target: Target,
    launches: usize,
    fused_seconds: f64,
    separate_seconds: f64,
    timeline: Timeline,
}

impl GraphProfile {
    /// `launches` has each one's name and prediction, and `share` the part of its launch's work
    /// that a piece has.
    #[doc(hidden)]
    pub fn new(
        target: Target,
        launches: &[(&str, Prediction)],
        pieces: &[Piece],
        share: impl Fn(&Piece) -> f64,
    ) -> Self {
        let chip = target.chip();
        let starting = chip.launch_ns as f64 * 1e-9;
        let wait =
            TRIPS_FOR_A_WAIT * chip.cache.latency_cycles as f64 / (chip.clock_mhz as f64 * 1e6);
        let mut ends = vec![0f64; pieces.len() + launches.len()];
        let mut starts = vec![f64::INFINITY; launches.len()];
        // When the cores will have done all the work that has been handed out.
        let mut drained = starting;
        for (place, piece) in pieces.iter().enumerate() {
            let Prediction { seconds, blocks, cores, occupancy, .. } = &launches[piece.launch].1;
            let working = (seconds - starting).max(0.0);
            let one_block = working
                / (blocks / cores / occupancy.blocks_per_core.max(1) as f64).ceil().max(1.0);
            let awaited = piece.waits.iter().map(|it| ends[it.counter(pieces.len())] + wait);
            let ready = awaited.fold(starting, f64::max);
            starts[piece.launch] = starts[piece.launch].min(drained.max(ready));
            drained = drained.max(ready) + working * share(piece) * (blocks / cores).min(1.0);
            ends[place] = drained.max(ready + one_block);
            let launch = Wait::Launch(piece.launch).counter(pieces.len());
            ends[launch] = ends[launch].max(ends[place]);
        }
        let slice = |name: &str, start, end| Slice { name: name.to_owned(), line: 0, start, end };
        let (mut separate, mut clock) = (Vec::new(), 0.0);
        let mut lanes: Vec<Vec<Slice>> = Vec::new();
        for (((name, prediction), &start), &end) in
            launches.iter().zip(&starts).zip(&ends[pieces.len()..])
        {
            if !start.is_finite() {
                continue;
            }
            separate.push(slice(name, clock + starting, clock + prediction.seconds.max(starting)));
            clock += prediction.seconds.max(starting);
            match lanes.iter_mut().find(|lane| lane.last().is_none_or(|last| last.end <= start)) {
                Some(lane) => lane.push(slice(name, start, end)),
                None => lanes.push(vec![slice(name, start, end)]),
            }
        }
        let tracks = lanes.into_iter().map(|lane| ("fused", lane)).chain([("separate", separate)]);
        Self {
            target,
            launches: launches.len(),
            fused_seconds: ends.into_iter().fold(0.0, f64::max),
            separate_seconds: clock,
            timeline: Timeline { tracks: tracks.collect(), gaps: Vec::new() },
        }
    }

    /// The predicted time of one run, as one launch.
    #[must_use]
    pub fn fused_seconds(&self) -> f64 {
        self.fused_seconds
    }

    /// The same as a launch for each kernel call.
    #[must_use]
    pub fn separate_seconds(&self) -> f64 {
        self.separate_seconds
    }

    /// When each call runs in either case, as JSON that Perfetto opens.
    #[must_use]
    pub fn to_trace(&self) -> String {
        self.timeline.trace(&format!("a graph on {}, predicted", self.target))
    }
}

impl fmt::Display for GraphProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { target, launches, .. }, [fused, separate]) =
            (self, [self.fused_seconds, self.separate_seconds].map(|seconds| seconds * 1e6));
        write!(
            f,
            "Predicted on {target}: {fused:.1} µs fused, and {separate:.1} µs as {launches} launches."
        )
    }
}
