//! Cuts each launch of a graph into pieces, and finds what each piece waits for.

use std::ops::Range;

use tilewright_ir::limits::MAX_GRID_RANK;
use tilewright_ir::{Division, LoopVar, Piece, Wait};

use super::Task;
use super::footprint::{Footprints, Touch};

type Grid = [(i64, i64); MAX_GRID_RANK];

/// Where each of about `wanted` parts of `units` starts, and where the last ends.
fn bounds(units: u64, wanted: u64, taper: u64) -> Vec<u64> {
    if taper > 0 && units >= wanted {
        let next = |&start: &u64| (start < units).then(|| start + (units - start).div_ceil(taper));
        return std::iter::successors(Some(0), next).collect();
    }
    // A few more pieces are better than some twice as long as the rest.
    let parts = if units < 2 * wanted { units } else { wanted };
    let start = |part: u64| (u128::from(units) * u128::from(part) / u128::from(parts)) as u64;
    (0..=parts).map(start).collect()
}

/// Parts of the grid of `task`, each of whole tiles.
fn cut(task: &Task, Division { pieces, sizes, taper }: Division) -> Vec<Grid> {
    let mut wanted = pieces.max(1);
    let (scheduled, rank) = (&task.scheduled, task.kernel().grid.len());
    if task.grid[..rank].iter().any(|(lo, hi)| lo == hi) {
        return Vec::new();
    }
    let mut grids = vec![task.grid];
    // The parts of a split sum are a further variable, and stay together.
    for &place in scheduled.block_order.iter().filter(|&&place| place < rank) {
        let unit = match (scheduled.kernel.grid[place], sizes) {
            (_, Some(sizes)) => sizes[place],
            (LoopVar::Range(_), None) => 1,
            (LoopVar::Tiles(axis), None) => scheduled.kernel.size(axis),
        };
        let (lo, hi) = task.grid[place];
        let units = hi.abs_diff(lo).div_ceil(unit);
        let bounds = bounds(units, wanted, if grids.len() == 1 { taper } else { 0 });
        let start = |&units: &u64| {
            (i128::from(lo) + i128::from(units) * i128::from(unit)).min(hi.into()) as i64
        };
        let divide = |grid: Grid| {
            bounds.windows(2).map(move |part| {
                let mut grid = grid;
                grid[place] = (start(&part[0]), start(&part[1]));
                grid
            })
        };
        grids = grids.into_iter().flat_map(divide).collect();
        wanted = wanted.div_ceil(bounds.len() as u64 - 1);
    }
    grids
}

/// A set of launches.
#[derive(Clone)]
struct Launches(Vec<u64>);

impl Launches {
    fn has(&self, launch: usize) -> bool {
        self.0[launch / 64] >> (launch % 64) & 1 == 1
    }

    fn add(&mut self, launch: usize) {
        self.0[launch / 64] |= 1 << (launch % 64);
    }

    fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own |= other);
    }
}

fn conflict(first: &[Touch], second: &[Touch]) -> bool {
    first.iter().any(|touch| second.iter().any(|other| touch.conflicts(other)))
}

/// The pieces of `tasks`, each of which is cut as `division` says.
///
/// A piece waits for each earlier one that it conflicts with, unless what it already waits for has
/// waited for that one's whole launch.
pub(super) fn pieces(tasks: &[Task], division: impl Fn(&Task) -> Division) -> Vec<Piece> {
    let none = Launches(vec![0; tasks.len().div_ceil(64)]);
    let mut pieces = Vec::new();
    // For each piece: what it touches, and the launches that have finished when it starts.
    let (mut touches, mut finished) = (Vec::<Vec<Touch>>::new(), Vec::<Launches>::new());
    // For each launch: its pieces, and its tensors.
    let mut earlier: Vec<(Range<usize>, Vec<Touch>)> = Vec::new();
    for (launch, task) in tasks.iter().enumerate() {
        let (first, mut footprints) = (pieces.len(), Footprints::new(task.kernel(), task.launch()));
        let tensors: Vec<Touch> =
            task.tensors().filter_map(|(tensor, writes)| Touch::whole(*tensor, writes)).collect();
        let rivals: Vec<usize> =
            (0..launch).rev().filter(|&it| conflict(&earlier[it].1, &tensors)).collect();
        let is_changed = |it: &Touch| {
            rivals.iter().any(|&rival| earlier[rival].1.iter().any(|other| it.conflicts(other)))
        };
        let unchanged: Vec<&Touch> =
            tensors.iter().filter(|it| !it.writes && !is_changed(it)).collect();
        for grid in cut(task, division(task)) {
            let (own, mut known, mut waits) = (footprints.of(&grid), none.clone(), Vec::new());
            for &rival in &rivals {
                if known.has(rival) {
                    continue;
                }
                let all = earlier[rival].0.clone();
                let awaited: Vec<usize> =
                    all.clone().filter(|&it| conflict(&touches[it], &own)).collect();
                awaited.iter().for_each(|&it| known.add_all(&finished[it]));
                if awaited.len() == all.len() && !all.is_empty() {
                    waits.push(Wait::Launch(rival));
                    known.add(rival);
                } else {
                    waits.extend(awaited.into_iter().map(Wait::Piece));
                }
            }
            let ready =
                own.iter().filter(|it| unchanged.iter().any(|whole| whole.has_tensor_of(it)));
            let ready =
                ready.filter_map(Touch::run).max_by_key(|it| it.end - it.start).unwrap_or_default();
            pieces.push(Piece { launch, grid, waits, ready });
            touches.push(own);
            finished.push(known);
        }
        earlier.push((first..pieces.len(), tensors));
    }
    pieces
}

/// The places of the pieces that `wait` is for.
pub(super) fn awaited(pieces: &[Piece], wait: Wait) -> Range<usize> {
    match wait {
        Wait::Piece(place) => place..place + 1,
        Wait::Launch(launch) => {
            pieces.partition_point(|it| it.launch < launch)
                ..pieces.partition_point(|it| it.launch <= launch)
        }
    }
}

/// An order that keeps to the waits and is otherwise the reverse of the calls', so that a missing
/// wait would show.
pub fn latest_first(pieces: &[Piece]) -> Vec<usize> {
    let (mut order, mut is_listed) = (Vec::new(), vec![false; pieces.len()]);
    let mut wanted: Vec<usize> = (0..pieces.len()).collect();
    while let Some(&place) = wanted.last() {
        let needed = pieces[place].waits.iter().flat_map(|&wait| awaited(pieces, wait));
        let before = wanted.len();
        wanted.extend(needed.filter(|&other| !is_listed[other]));
        if wanted.len() == before {
            wanted.pop();
            order.extend((!std::mem::replace(&mut is_listed[place], true)).then_some(place));
        }
    }
    order
}
