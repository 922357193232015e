//! The order in which blocks run.

use tilewright_ir::{Kernel, Launch, LoopVar, words};
use tilewright_schedule::Scheduled;

use crate::Fault;
use crate::tiles::Span;

type Visit<'a> = &'a mut dyn FnMut(&[Span]) -> Result<(), Fault>;

/// Calls `visit` for each block, with the positions of each variable of `blocks`.
pub(crate) fn for_each_block(
    scheduled: &Scheduled,
    launch: &Launch<'_>,
    visit: Visit<'_>,
) -> Result<(), Fault> {
    let kernel = &scheduled.kernel;
    let size = |place: usize| kernel.step(kernel.grid[place]);
    let blocks_together = |place| match scheduled.choices.group {
        Some((grouped, count)) if grouped == place => u64::from(count),
        _ => 1,
    };
    let order = scheduled.choices.block_order.iter();
    let outer = order.map(|&place| (place, size(place) * blocks_together(place)));
    let within_group = scheduled.choices.group.map(|(place, _)| (place, size(place)));
    let loops: Vec<(usize, u64)> = outer.chain(within_group).collect();
    let whole = launch.grid[..kernel.grid.len()].iter().map(|&(lo, hi)| Span::between(lo, hi));
    split(&loops, &mut whole.collect::<Vec<_>>(), visit)
}

/// Each of `loops` cuts the span at some place into pieces of some size.
fn split(loops: &[(usize, u64)], spans: &mut [Span], visit: Visit<'_>) -> Result<(), Fault> {
    let Some((&(place, size), inner)) = loops.split_first() else { return visit(spans) };
    let whole = spans[place];
    for piece in whole.pieces(size) {
        spans[place] = piece;
        split(inner, spans, visit)?;
    }
    spans[place] = whole;
    Ok(())
}

/// Such as "the block with `b` = 2 and `m` = 0..4".
pub(crate) fn describe_block(kernel: &Kernel, spans: &[Span]) -> String {
    let variables = kernel.grid.iter().zip(spans).map(|(&var, span)| match var {
        LoopVar::Range(_) => format!("`{}` = {}", kernel.loop_name(var), span.start),
        LoopVar::Tiles(_) => {
            format!("`{}` = {}..{}", kernel.loop_name(var), span.start, span.end())
        }
    });
    format!("the block with {}", words::list(variables))
}
