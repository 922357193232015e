//! Finds what each piece of a graph waits for, in time that is near linear in the launches.
//!
//! A launch meets only the earlier uses of its own addresses. A use is forgotten once a later launch
//! has written over all of it, since whatever conflicts with it then waits for that launch.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use tilewright_ir::{Piece, Wait};

use super::footprint::{Grid, Touch};
use super::spans::Spans;

/// A launch that meets more uses than this waits for all of their launches, and then stands in for
/// them. Otherwise many writes of parts of a tensor, and many reads of it all, would pair up.
const MOST_RIVALS: usize = 24;
/// How far back a written box looks for one to join.
const NEIGHBOURS: usize = 64;

/// What one launch does to one view.
struct Use {
    launch: usize,
    writes: bool,
    bytes: Range<u64>,
    /// With the place of each one's piece, in order of their first bytes.
    touches: Vec<(usize, Touch)>,
    /// For each touch, the greatest end of it and those before it.
    reaches: Vec<u64>,
}

impl Use {
    fn new(launch: usize, mut touches: Vec<(usize, Touch)>) -> Self {
        touches.sort_by_key(|(_, touch)| touch.bytes().start);
        let mut reach = 0;
        let reaches = touches.iter().map(|(_, touch)| {
            reach = touch.bytes().end.max(reach);
            reach
        });
        let reaches: Vec<u64> = reaches.collect();
        let writes = touches.iter().any(|(_, touch)| touch.writes);
        Self { launch, writes, bytes: touches[0].1.bytes().start..reach, touches, reaches }
    }

    /// Adds the pieces that conflict with `touch` to `found`.
    fn find(&self, touch: &Touch, found: &mut Vec<usize>) {
        let bytes = touch.bytes();
        let first = self.reaches.partition_point(|&reach| reach <= bytes.start);
        let near = self.touches[first..].iter().take_while(|(_, it)| it.bytes().start < bytes.end);
        found.extend(near.filter(|(_, it)| it.conflicts(touch)).map(|&(piece, _)| piece));
    }
}

/// Uses by the logarithm of their length, their start and their end. Among those of about one
/// length, the ones that meet some range start near it.
#[derive(Default)]
struct Uses {
    by_bytes: BTreeMap<(u32, u64, u64), Vec<Use>>,
    /// Bit `i` is set if some use has had the logarithm `i`.
    logarithms: u64,
}

impl Uses {
    fn add(&mut self, used: Use) {
        let Range { start, end } = used.bytes;
        let logarithm = (end - start).ilog2();
        self.logarithms |= 1 << logarithm;
        self.by_bytes.entry((logarithm, start, end)).or_default().push(used);
    }

    /// Moves those that meet `bytes` to `taken`.
    fn take(&mut self, bytes: &Range<u64>, taken: &mut Vec<Use>) {
        for logarithm in (0..u64::BITS).filter(|bit| self.logarithms >> bit & 1 == 1) {
            let least = bytes.start.saturating_sub(u64::MAX >> (63 - logarithm));
            let near = self.by_bytes.range((logarithm, least, 0)..(logarithm, bytes.end, 0));
            let keys = Vec::from_iter(near.map(|(&key, _)| key).filter(|key| key.2 > bytes.start));
            taken.extend(keys.iter().filter_map(|key| self.by_bytes.remove(key)).flatten());
        }
    }
}

/// Bit `i` is set if the launch `i` places before one's own has finished. Knowing less of that only
/// adds waits that are over at once.
#[derive(Clone, Copy, Default)]
struct Finished(u128);

impl Finished {
    fn has(self, back: usize) -> bool {
        back < 128 && self.0 >> back & 1 == 1
    }

    /// Adds what is known to a launch `back` places before one's own.
    fn add(&mut self, other: Self, back: usize) {
        self.0 |= if back < 128 { other.0 << back } else { 0 };
    }
}

/// The pieces of the launches so far.
#[derive(Default)]
pub(super) struct Waits {
    pieces: Vec<Piece>,
    /// For each piece, when it starts.
    finished: Vec<Finished>,
    /// For each launch: the number of its pieces, and what has finished when all of them have.
    launches: Vec<(usize, Finished)>,
    written: Uses,
    read: Uses,
}

impl Waits {
    /// Adds a launch, given each of its pieces with what that touches.
    pub fn add(&mut self, parts: &[(Grid, Vec<Touch>)]) {
        let (launch, first) = (self.launches.len(), self.pieces.len());
        let own = uses(launch, first, parts);
        let mut rivals = Vec::new();
        for used in &own {
            self.written.take(&used.bytes, &mut rivals);
            if used.writes {
                self.read.take(&used.bytes, &mut rivals);
            }
        }
        rivals.sort_by_key(|rival| Reverse(rival.launch));
        let mut changed = Spans::default();
        own.iter()
            .chain(&rivals)
            .filter(|it| it.writes)
            .for_each(|it| changed.add(it.bytes.clone()));

        let (is_crowded, mut at_end) = (rivals.len() > MOST_RIVALS, Finished(1));
        for (grid, touches) in parts {
            let (waits, finished) = self.waits(&rivals, (!is_crowded).then_some(touches));
            let ready = touches.iter().filter_map(Touch::run).filter(|run| !changed.meets(run));
            let ready = ready.max_by_key(|run| run.end - run.start).unwrap_or_default();
            self.pieces.push(Piece { launch, grid: *grid, waits, ready });
            self.finished.push(finished);
            at_end.add(finished, 0);
        }
        self.launches.push((parts.len(), at_end));

        if is_crowded {
            let mut all = Spans::default();
            rivals.drain(..).for_each(|rival| all.add(rival.bytes));
            rivals.extend(all.iter().map(|it| Use::new(launch, vec![(first, Touch::write(it))])));
        }
        let overwritten = written_boxes(parts);
        let is_overwritten = |touch: &Touch| overwritten.iter().any(|it| it.covers(touch));
        rivals.retain(|rival| !rival.touches.iter().all(|(_, touch)| is_overwritten(touch)));
        for used in rivals.into_iter().chain(own) {
            if used.writes { &mut self.written } else { &mut self.read }.add(used);
        }
    }

    pub fn finish(self) -> Vec<Piece> {
        self.pieces
    }

    /// The waits of a piece of the next launch, for the pieces of `rivals` that conflict with its
    /// `touches`, or with none for their whole launches. `rivals` has the latest first, so that a
    /// launch which those have waited for can be left out.
    fn waits(&self, rivals: &[Use], touches: Option<&Vec<Touch>>) -> (Vec<Wait>, Finished) {
        let (mut waits, mut finished, mut found) = (Vec::new(), Finished::default(), Vec::new());
        for uses in rivals.chunk_by(|a, b| a.launch == b.launch) {
            let launch = uses[0].launch;
            let (back, (pieces, at_end)) = (self.launches.len() - launch, self.launches[launch]);
            if finished.has(back) {
                continue;
            }
            found.clear();
            for touch in touches.into_iter().flatten() {
                uses.iter().for_each(|used| used.find(touch, &mut found));
            }
            found.sort_unstable();
            found.dedup();
            if touches.is_none() || found.len() == pieces {
                waits.push(Wait::Launch(launch));
                finished.add(at_end, back);
            } else {
                waits.extend(found.iter().copied().map(Wait::Piece));
                found.iter().for_each(|&piece| finished.add(self.finished[piece], back));
            }
        }
        (waits, finished)
    }
}

/// The touches of a launch whose pieces start at the place `first`, by view.
fn uses(launch: usize, first: usize, parts: &[(Grid, Vec<Touch>)]) -> Vec<Use> {
    let mut views: Vec<Vec<(usize, Touch)>> = Vec::new();
    for (piece, (_, touches)) in (first..).zip(parts) {
        for touch in touches {
            match views.iter_mut().find(|view| view[0].1.has_tensor_of(touch)) {
                Some(view) => view.push((piece, touch.clone())),
                None => views.push(vec![(piece, touch.clone())]),
            }
        }
    }
    views.into_iter().map(|touches| Use::new(launch, touches)).collect()
}

/// What a launch may write, with neighbouring boxes joined.
fn written_boxes(parts: &[(Grid, Vec<Touch>)]) -> Vec<Touch> {
    let mut boxes: Vec<Touch> = Vec::new();
    for touch in parts.iter().flat_map(|(_, touches)| touches).filter(|touch| touch.writes) {
        let mut grown = touch.clone();
        // A box's neighbours are among the latest, which come from the piece before its own.
        while let Some((place, joined)) = (boxes.iter().enumerate().rev().take(NEIGHBOURS))
            .find_map(|(place, other)| Some((place, other.joined(&grown)?)))
        {
            boxes.remove(place);
            grown = joined;
        }
        boxes.push(grown);
    }
    boxes
}
