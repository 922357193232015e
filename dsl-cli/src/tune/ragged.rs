//! Picks small launches whose extents are no multiples of a schedule's tiles, so that a check
//! reaches the partial tiles at the edges.

use tilewright_ir::{AxisKind, Expr, LoopVar};
use tilewright_model::{Problem, Roofline, predict};
use tilewright_schedule::Scheduled;

use super::task::{Task, Values};

/// The arithmetic and bytes of a launch that `Sim` runs in a moment, and the most that it is given.
const QUICK_WORK: f64 = 1e7;
const MOST_WORK: f64 = 2e9;

/// One launch that is small all over, and for each extent one that spans several tiles of it.
/// There is none if the kernel's fixed extents make even the smallest too large.
pub fn launches(task: &Task, scheduled: &Scheduled) -> Vec<(Values, Problem)> {
    let work = |values: &Values| {
        task.problem_at(values).map_or(0.0, |problem| {
            let flops = predict(scheduled, &problem).map_or(0.0, |it| it.counters.flops);
            flops + Roofline::new(&task.variant.kernel, task.target, &problem).least_bytes
        })
    };
    let mut small = task.values.clone();
    // A scalar such as a position may have to shrink before an extent can.
    for _ in 0..2 {
        for (place, name) in (0..).zip(task.values.keys()) {
            let is_extent = task.open_extents().contains(&name.as_str());
            let wanted = match loops_over(task, name).as_slice() {
                _ if !is_extent => small[name].min(11),
                [LoopVar::Range(_), ..] => 2,
                _ => 17 + 2 * place,
            };
            small = moved(task, &small, name, wanted).unwrap_or(small);
        }
    }
    if work(&small) > MOST_WORK {
        return Vec::new();
    }
    let mut all = vec![small.clone()];
    for name in task.open_extents() {
        let reaches = loops_over(task, name).into_iter().map(|var| reach(task, scheduled, var));
        // With no loop over it, it is the length of a `whole` axis.
        let longest = reaches.max().unwrap_or(task.values[name] / 4 * 3);
        let shorter = std::iter::successors(Some(longest), |reach| Some(reach * 3 / 4));
        let wanted = shorter.take_while(|&reach| reach > small[name]);
        let mut stretched = wanted.filter_map(|reach| moved(task, &small, name, reach | 1));
        all.extend(stretched.find(|values| work(values) <= QUICK_WORK));
    }
    all.into_iter().filter_map(|it| Some((it.clone(), task.problem_at(&it)?))).collect()
}

/// The loops whose length hangs on the extent `name`. One whose length the host cannot tell is
/// taken to follow the largest extent.
fn loops_over(task: &Task, name: &str) -> Vec<LoopVar> {
    fn mentions(expr: &Expr, is_it: &dyn Fn(&Expr) -> bool) -> bool {
        is_it(expr)
            || matches!(expr, Expr::Binary(_, a, b) if mentions(a, is_it) || mentions(b, is_it))
    }
    let kernel = task.kernel();
    let is_it = |expr: &Expr| matches!(*expr, Expr::Extent(it) if kernel.signature.extents[it].name == name);
    let largest = task.open_extents().into_iter().max_by_key(|&it| task.values[it]);
    let mut loops = kernel.loop_vars();
    loops.retain(|&var| kernel.span(var).map_or(largest == Some(name), |it| mentions(&it, &is_it)));
    loops.sort_by_key(|var| matches!(var, LoopVar::Range(_)));
    loops
}

/// A length that ends in a part of a tile, after enough whole ones to go round a pipeline's slots.
fn reach(task: &Task, scheduled: &Scheduled, var: LoopVar) -> i64 {
    let (LoopVar::Tiles(axis), kernel) = (var, &scheduled.kernel) else { return 0 };
    let axis = &task.kernel().axes[axis];
    let named = kernel.live_axes().into_iter().filter(|&it| kernel.axes[it].name == axis.name);
    let size = named.map(|it| kernel.size(it)).max().unwrap_or(1) as i64;
    let slots = kernel.buffers.iter().map(|(_, buffer)| buffer.slots).max().unwrap_or(1);
    let parts = kernel.split.as_ref().map_or(1, |split| split.parts);
    let tiles = if axis.kind == AxisKind::Loop { slots.max(parts) + 1 } else { 1 };
    size * i64::from(tiles) + size / 3 + 1
}

/// `values` with `name` as near above `wanted` as the kernel accepts. If it must, this also moves
/// the values that equal it.
fn moved(task: &Task, values: &Values, name: &str, wanted: i64) -> Option<Values> {
    let rounded = (0..12).map(|power| (wanted + (1 << power) - 1) >> power << power);
    let mut tries = rounded.flat_map(|to| [(to, false), (to, true)]).map(|(to, with_equals)| {
        let moves = |other: &str, value| other == name || with_equals && value == values[name];
        Values::from_iter(
            values
                .iter()
                .map(|(it, &value)| (it.clone(), if moves(it, value) { to } else { value })),
        )
    });
    tries.find(|values| task.problem_at(values).is_some())
}
