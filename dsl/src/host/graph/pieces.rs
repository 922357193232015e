//! Cuts the grid of each of a graph's launches into pieces. A piece is a box of blocks, and is the
//! unit that waits for earlier work.

use std::ops::Range;

use tilewright_ir::{Division, LoopVar, Piece, Wait};

use super::Task;
use super::footprint::{Footprints, Grid};
use super::waits::Waits;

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
    if !task.has_blocks() {
        return Vec::new();
    }
    let mut grids = vec![task.grid];
    // The parts of a split sum are a further variable, and stay together.
    for &place in scheduled.choices.block_order.iter().filter(|&&place| place < rank) {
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

/// The pieces of `tasks`, each of which is cut as `division` says.
pub(super) fn pieces(tasks: &[Task], division: impl Fn(&Task) -> Division) -> Vec<Piece> {
    let mut waits = Waits::default();
    for task in tasks {
        let mut footprints = Footprints::new(task.kernel(), task.launch());
        let with_touches = |grid| (grid, footprints.of(&grid).map(|(_, touch)| touch).collect());
        waits.add(&Vec::from_iter(cut(task, division(task)).into_iter().map(with_touches)));
    }
    waits.finish()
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
        let waits = if is_listed[place] { &[][..] } else { &pieces[place].waits };
        let needed = waits.iter().flat_map(|&wait| awaited(pieces, wait));
        let before = wanted.len();
        wanted.extend(needed.filter(|&other| !is_listed[other]));
        if wanted.len() == before {
            wanted.pop();
            order.extend((!std::mem::replace(&mut is_listed[place], true)).then_some(place));
        }
    }
    order
}
