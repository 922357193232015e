//! Spreads prefetches over the passes, so that memory is kept busy while a block computes.

use std::collections::HashMap;
use std::ops::Range;

use tilewright_ir::{Access, AxisId, Id, NodeId, Op, WriteMode};

use super::code::{Code, code};
use super::state::{Emitter, Prefetches, Wanted};
use super::text::{axis_name, place_of};
use crate::ROW_PARTS;

/// What a pass takes for each vector beyond its operations.
const LOOP_CYCLES: u32 = 2;
/// The most accesses of one tensor that are fetched for. Those of a wide stencil share their lines,
/// and each would add to many passes.
const MOST_FETCHED: usize = 9;

impl Prefetches {
    fn add(&mut self, root: NodeId, access: NodeId, wanted: Wanted, parts: Range<u32>) {
        self.passes.entry(root).or_default().push((access, wanted, parts));
        self.covered.insert(access);
    }

    pub fn has_pass(&self, root: NodeId) -> bool {
        self.passes.contains_key(&root)
    }

    /// Whether some pass fetches for `access`, or it is left to others of its tensor.
    pub fn covers(&self, access: NodeId) -> bool {
        self.covered.contains(&access)
    }

    /// Keeps an even sample of each tensor's `accesses`.
    fn thin(&mut self, accesses: &mut Vec<(NodeId, &Access)>) {
        let (mut counts, mut seen) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
        accesses.iter().for_each(|(_, access)| *counts.entry(access.tensor).or_default() += 1);
        accesses.retain(|&(node, access)| {
            let nth = seen.entry(access.tensor).and_modify(|nth| *nth += 1).or_default();
            let is_kept = nth.is_multiple_of(counts[&access.tensor].div_ceil(MOST_FETCHED));
            self.covered.extend((!is_kept).then_some(node));
            is_kept
        });
    }
}

impl Emitter<'_> {
    /// The passes before a store, and those after a load, share its fetching by the time they take.
    pub(super) fn plan_prefetches(&self) -> Prefetches {
        let (kernel, placement) = (self.kernel, self.placement);
        let accesses = kernel
            .walk(&kernel.body)
            .into_iter()
            .filter_map(|node| Some((node, kernel.nodes[node].op.access()?)));
        let named = accesses.filter(|(_, access)| {
            self.scheduled.choices.prefetched.contains(&access.tensor) && kernel.is_regular(access)
        });
        let (mut stores, mut loads): (Vec<_>, Vec<_>) =
            named.partition(|&(node, _)| matches!(kernel.nodes[node].op, Op::Write { .. }));
        let mut plan = Prefetches::default();
        plan.thin(&mut stores);
        plan.thin(&mut loads);
        for (store, access) in stores {
            if loads.iter().any(|(_, load)| load.tensor == access.tensor) {
                continue;
            }
            let is_earlier = |root| placement.nesting.start(root) < placement.nesting.start(store);
            let shares = self.shares(store, access, is_earlier);
            if shares.is_empty() && placement.passes.contains_key(&store) {
                plan.add(store, store, Wanted::Ahead, 0..ROW_PARTS);
            }
            for (root, parts) in shares {
                plan.add(root, store, Wanted::Own, parts);
            }
        }
        for &(load, access) in loads.iter().filter(|&&(load, _)| !self.feeds_dot(load)) {
            let is_later = |root| placement.nesting.start(root) > placement.nesting.start(load);
            for (root, parts) in self.shares(load, access, is_later) {
                plan.add(root, load, Wanted::Next, parts);
            }
        }
        plan
    }

    /// Whether a dot in the same region reads the tile of `load`, and so can fetch the next.
    pub(super) fn feeds_dot(&self, load: NodeId) -> bool {
        let uses = &self.placement.uses[self.kernel.nodes[load].results[0]];
        uses.iter().any(|used| {
            matches!(self.kernel.nodes[used.node].op, Op::Dot { .. })
                && self.placement.nesting.are_beside(load, used.node)
        })
    }

    /// The passes that can fetch for `access`, and the parts that each does.
    fn shares(
        &self,
        node: NodeId,
        access: &Access,
        is_in_time: impl Fn(NodeId) -> bool,
    ) -> Vec<(NodeId, Range<u32>)> {
        let (kernel, placement) = (self.kernel, self.placement);
        let axes = kernel.axes_of(&access.index);
        let passes = placement.passes.iter().filter(|&(&root, pass)| {
            let has_vectors_of_its_own = match &kernel.nodes[root].op {
                Op::Reduce { value, .. } => !self.reduced_with(*value).contains(&root),
                Op::Write { access, mode, .. } => {
                    *mode == WriteMode::Store && kernel.is_regular(access)
                }
                _ => true,
            };
            let swept = pass.axes.iter().chain(&pass.inner);
            is_in_time(root)
                && placement.nesting.are_beside(node, root)
                && has_vectors_of_its_own
                && pass.axes.iter().all(|axis| axes.contains(axis))
                && axes.iter().all(|axis| swept.clone().any(|swept| swept == axis))
                && self.layout.vector_axis(&pass.axes) == kernel.contiguous_axis(access)
                && access.index.iter().all(|&index| self.is_known_before(index, root))
        });
        let mut passes: Vec<_> =
            passes.map(|(&root, pass)| (root, pass.cycles + LOOP_CYCLES)).collect();
        // A pass that stores past the cache keeps memory busy by itself.
        let streams = |root: NodeId| matches!(&kernel.nodes[root].op, Op::Write { access, .. } if self.scheduled.choices.streamed.contains(&access.tensor));
        if passes.iter().any(|&(root, _)| !streams(root)) {
            passes.retain(|&(root, _)| !streams(root));
        }
        passes.sort_by_key(|&(root, _)| placement.nesting.start(root));
        let (total, mut spent) = (passes.iter().map(|&(_, cycles)| cycles).sum::<u32>(), 0);
        let shares = passes.into_iter().map(|(root, cycles)| {
            spent += cycles;
            (root, (spent - cycles) * ROW_PARTS / total..spent * ROW_PARTS / total)
        });
        shares.filter(|(_, parts)| !parts.is_empty()).collect()
    }

    /// Binds the tiles that the pass at `root` fetches, and gives the statements for each of its
    /// vectors. The loop over `inner` has not begun there.
    pub(super) fn prefetch_statements(
        &mut self,
        root: NodeId,
        vector: AxisId,
        inner: Option<AxisId>,
    ) -> Vec<Code> {
        let (kernel, at) = (self.kernel, axis_name(self.kernel, vector, "at"));
        let from_start: Vec<AxisId> = inner.into_iter().chain([vector]).collect();
        let mut statements = Vec::new();
        for (node, wanted, parts) in self.prefetches.passes.get(&root).cloned().unwrap_or_default()
        {
            let op = &kernel.nodes[node].op;
            let access = op.access().expect("only accesses are fetched for");
            let axes = kernel.axes_of(&access.index);
            let (name, tile) =
                (Code::variable(format!("wanted{}", node.index())), self.in_tensor(access));
            let shift = if wanted == Wanted::Next {
                code!(".following({})", place_of(&axes, vector))
            } else {
                Code::default()
            };
            self.text.bind(&name, code!("{tile}{shift}"));
            let row = code!("{name}.at({})", self.offsets(&axes, &from_start));
            statements.push(match wanted {
                Wanted::Ahead => code!("prefetch_ahead({row}.wrapping_add({at}));"),
                Wanted::Next | Wanted::Own => {
                    code!("prefetch_row(isa, {row}, {}, {parts:?}, {at});", self.len(vector))
                }
            });
        }
        statements
    }
}
