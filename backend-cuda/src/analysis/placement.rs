//! Gives each tile a layout.
//!
//! Layouts are anchored at dots, then at the largest accesses, and spread through every operation
//! that is free when its tiles agree. Where two meet, the emitter converts through shared memory,
//! so a poor choice here costs time but never gives a wrong answer.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use tilewright_ir::{AxisId, NodeId, Op, ValueId};
use tilewright_schedule::CHUNK;

use super::{DotPlan, Facts};
use crate::layout::{Builder, Layout, SECTOR};

/// What has a layout.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Tile {
    Value(ValueId),
    /// The elements that a `Write` or a `Stage` accesses.
    Accessed(NodeId),
}

pub struct Placement {
    layouts: HashMap<Tile, Layout>,
    dots: HashMap<NodeId, DotPlan>,
}

/// Joins each tile to those that it broadcasts from, or that have its axes.
struct Graph<'a> {
    facts: &'a Facts<'a>,
    tiles: Vec<Tile>,
    followers: HashMap<Tile, Vec<Tile>>,
}

impl Placement {
    pub fn new(facts: &Facts<'_>) -> Self {
        let (kernel, graph) = (facts.kernel, Graph::new(facts));
        let mut dots = kernel.walk(&kernel.body);
        dots.retain(|&node| matches!(kernel.nodes[node].op, Op::Dot { .. }));
        let plans: Vec<DotPlan> =
            dots.iter().map(|&dot| facts.plan_dot(&kernel.nodes[dot])).collect();
        let mut layouts = HashMap::new();
        let results = dots.iter().map(|&dot| Tile::Value(kernel.nodes[dot].results[0]));
        layouts.extend(results.clone().zip(plans.iter().map(|plan| plan.layout.clone())));
        results.for_each(|result| graph.spread(result, &mut layouts));
        for (&dot, plan) in dots.iter().zip(&plans) {
            for (operand, layout) in kernel.nodes[dot].op.operands().into_iter().zip(&plan.operands)
            {
                if let Some(layout) = layout {
                    graph.anchor(Tile::Value(operand), || layout.clone(), &mut layouts);
                }
            }
        }
        let mut tiles = graph.tiles.clone();
        tiles.sort_by_cached_key(|&tile| {
            let tensor = graph.source(tile).and_then(Op::access).map(|access| access.tensor);
            let bytes = tensor.map(|tensor| kernel.signature.params[tensor].dtype.bytes());
            let (axes, is_pinned) =
                (graph.axes(tile), tensor.and_then(|it| facts.pinned_width(it)));
            Reverse((kernel.elements(&axes), axes.len(), is_pinned, bytes))
        });
        for tile in tiles {
            graph.anchor(tile, || graph.natural(tile), &mut layouts);
        }
        Self { layouts, dots: dots.into_iter().zip(plans).collect() }
    }

    /// The layout in which `value` is kept; a scalar's is empty.
    pub fn of(&self, value: ValueId) -> Layout {
        self.layouts.get(&Tile::Value(value)).cloned().unwrap_or_default()
    }

    /// The layout of the elements that a `Write` or a `Stage` accesses.
    pub fn of_access(&self, node: NodeId) -> Layout {
        self.layouts.get(&Tile::Accessed(node)).cloned().unwrap_or_default()
    }

    pub fn dot(&self, node: NodeId) -> &DotPlan {
        &self.dots[&node]
    }
}

impl<'a> Graph<'a> {
    fn new(facts: &'a Facts<'a>) -> Self {
        let kernel = facts.kernel;
        let mut graph = Self { facts, tiles: Vec::new(), followers: HashMap::new() };
        for id in kernel.walk(&kernel.body) {
            let node = &kernel.nodes[id];
            let results = node.results.iter().map(|&result| Tile::Value(result));
            graph.tiles.extend(results.clone());
            match &node.op {
                Op::For(looped) => {
                    let carried = [&looped.body.params, &looped.body.yields, &looped.inits];
                    for (result, &value) in
                        carried.into_iter().flat_map(|it| results.clone().zip(it))
                    {
                        graph.join(result, value);
                    }
                }
                Op::If { then, otherwise, .. } => {
                    for (result, &value) in
                        [then, otherwise].iter().flat_map(|it| results.clone().zip(&it.yields))
                    {
                        graph.join(result, value);
                    }
                }
                Op::Dot { acc, .. } => {
                    acc.iter().for_each(|&acc| graph.join(Tile::Value(node.results[0]), acc));
                }
                Op::Reduce { value, .. } => graph.join(Tile::Value(*value), node.results[0]),
                Op::Write { .. } | Op::Stage { .. } => {
                    graph.tiles.push(Tile::Accessed(id));
                    node.op
                        .operands()
                        .into_iter()
                        .for_each(|it| graph.join(Tile::Accessed(id), it));
                }
                Op::Print(_) => {}
                op => {
                    for result in results {
                        op.operands().into_iter().for_each(|operand| graph.join(result, operand));
                    }
                }
            }
        }
        graph
    }

    fn join(&mut self, tile: Tile, part: ValueId) {
        if self.facts.inlining.is_positional(part) {
            return;
        }
        let part = Tile::Value(part);
        self.followers.entry(tile).or_default().push(part);
        if self.axes(tile) == self.axes(part) {
            self.followers.entry(part).or_default().push(tile);
        }
    }

    fn axes(&self, tile: Tile) -> Vec<AxisId> {
        let kernel = self.facts.kernel;
        match tile {
            Tile::Value(value) => kernel.ty(value).axes.clone(),
            Tile::Accessed(node) => kernel.axes_of(&kernel.nodes[node].op.operands()),
        }
    }

    /// The access that reads or writes exactly this tile.
    fn source(&self, tile: Tile) -> Option<&'a Op> {
        match tile {
            Tile::Value(value) => self.facts.access_of(value),
            Tile::Accessed(node) => Some(&self.facts.kernel.nodes[node].op),
        }
    }

    fn natural(&self, tile: Tile) -> Layout {
        let (facts, source) = (self.facts, self.source(tile));
        let order = match source.and_then(Op::access) {
            Some(access) => facts.kernel.memory_order(access),
            None => self.axes(tile).into_iter().rev().collect(),
        };
        let is_copy = matches!((tile, source), (Tile::Accessed(_), Some(Op::Stage { .. })));
        facts.coalesced(&order, source, !is_copy && facts.kernel.dots().is_empty())
    }

    fn anchor(&self, tile: Tile, layout: impl Fn() -> Layout, layouts: &mut HashMap<Tile, Layout>) {
        if let Entry::Vacant(place) = layouts.entry(tile) {
            place.insert(layout());
            self.spread(tile, layouts);
        }
    }

    fn spread(&self, from: Tile, layouts: &mut HashMap<Tile, Layout>) {
        let mut queue = VecDeque::from([from]);
        while let Some(tile) = queue.pop_front() {
            for &next in self.followers.get(&tile).into_iter().flatten() {
                if !layouts.contains_key(&next) {
                    layouts.insert(next, layouts[&tile].restrict(&self.axes(next)));
                    queue.push_back(next);
                }
            }
        }
    }
}

impl<'a> Facts<'a> {
    /// A builder for `order`. With `obeys_warps`, axes get the warps that the step gave them.
    pub(super) fn builder(&self, order: &[AxisId], obeys_warps: bool) -> Builder {
        let mut named = Vec::new();
        let share = |&axis: &AxisId| {
            let name = &self.kernel.axes[axis].name;
            let is_first = obeys_warps && !named.contains(&name);
            named.push(name);
            let warps = self.scheduled.warp_count(axis).filter(|_| is_first);
            (axis, self.size(axis), warps.unwrap_or(1))
        };
        Builder::new(self.threads, order.iter().map(share))
    }

    /// The layout that suits memory in `order`, with runs as wide as `source` can move.
    pub(super) fn coalesced(
        &self,
        order: &[AxisId],
        source: Option<&Op>,
        obeys_warps: bool,
    ) -> Layout {
        let is_pinned =
            |op: &Op| op.access().is_some_and(|it| self.pinned_width(it.tensor).is_some());
        let share = self.kernel.elements(order) / u64::from(self.threads);
        let most = if source.is_some_and(is_pinned) { 16 } else { 1 << share.clamp(1, 16).ilog2() };
        let vector = source.and_then(|op| self.vector(op, most));
        let run = vector.filter(|(axis, _)| *axis == order[0]).map_or(1, |(_, it)| it.width);
        let folded = self.kernel.ops().filter_map(|op| match op {
            Op::Reduce { axis, .. } | Op::Scan { axis, .. } | Op::Dot { axis, .. } => Some(*axis),
            _ => None,
        });
        let is_copy = matches!(source, Some(Op::Stage { .. })) && !obeys_warps;
        let folded: Vec<AxisId> = folded.filter(|_| !is_copy).collect();
        let mut builder = self.builder(order, obeys_warps);
        if let Some(Op::Stage { buffer, .. }) = source.filter(|_| is_copy)
            && u64::from(run) * self.kernel.buffers[*buffer].ty.dtype.bytes() == CHUNK
        {
            builder = builder.by_lines();
        }
        builder.coalesced(run, |axis| folded.contains(&axis))
    }

    /// The layout in which `op` accesses its tensor when the tile is kept in `kept`. It is another
    /// if that one would waste most of each sector, or has shorter runs than `vectorize` wants.
    pub fn access_layout(&self, op: &Op, kept: Layout) -> Layout {
        let access = op.access().expect("the operation is an access");
        let order = self.kernel.memory_order(access);
        let Some(&row) = order.first() else { return kept };
        let natural = self.coalesced(&order, Some(op), false);
        let bytes = self.kernel.signature.params[access.tensor].dtype.bytes();
        let span = |it: &Layout| {
            (u64::from(it.of(row).span().min(self.size(row))) * bytes).min(SECTOR.into())
        };
        let wastes = order.len() > 1 && span(&kept) < span(&natural);
        let is_narrow = self.pinned_width(access.tensor).is_some_and(|it| kept.of(row).run() < it);
        if wastes || is_narrow { natural } else { kept }
    }

    /// The `Load` or `Stage` that reads exactly `value`.
    fn access_of(&self, value: ValueId) -> Option<&'a Op> {
        match self.kernel.op_of(value)? {
            load @ Op::Load { .. } => Some(load),
            Op::Staged(read) => self
                .kernel
                .ops()
                .find(|op| matches!(op, Op::Stage { buffer, .. } if buffer == read)),
            _ => None,
        }
    }

    /// The `Load` or `Stage` of a tile with the same axes, from which `value` is computed.
    pub(super) fn source_of(&self, value: ValueId) -> Option<&'a Op> {
        let kernel = self.kernel;
        let earlier = |&value: &ValueId| match kernel.op_of(value)? {
            Op::Map(_, operands) => {
                let is_alike = |&it: &ValueId| kernel.ty(it).axes == kernel.ty(value).axes;
                operands
                    .iter()
                    .copied()
                    .find(|it| is_alike(it) && !self.inlining.is_positional(*it))
            }
            _ => None,
        };
        self.access_of(std::iter::successors(Some(value), earlier).last()?)
    }

    /// The axes of `value`, from the one along which its source lies in memory.
    pub fn memory_order(&self, value: ValueId) -> Vec<AxisId> {
        match self.source_of(value).and_then(Op::access) {
            Some(access) => self.kernel.memory_order(access),
            None => self.kernel.ty(value).axes.iter().rev().copied().collect(),
        }
    }
}
