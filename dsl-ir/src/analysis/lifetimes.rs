//! Liveness: from when to when each value is held, and so which tiles take room at the same time.

use super::nesting::Nesting;
use crate::{Arena, Kernel, NodeId, Op, ValueId};

/// When each value is held.
pub struct Lifetimes {
    nesting: Nesting,
    /// When each is last needed, and the last node of its own region that reads it. A result may take
    /// a dying operand's room.
    ends: Arena<ValueId, (u32, Option<NodeId>)>,
}

impl Kernel {
    /// When each value is held.
    pub fn lifetimes(&self) -> Lifetimes {
        let nesting = self.nesting();
        let mut ends: Arena<_, _> =
            self.values.ids().map(|it| (nesting.defined(it), None)).collect();
        let mut need = |value: ValueId, user: NodeId, time: u32| {
            // A loop's next iteration needs again what this one took from outside.
            let repeats = |&node: &NodeId| {
                matches!(self.nodes[node].op, Op::For(_))
                    && (nesting.defined(value) + 1..time).contains(&nesting.start(node))
            };
            let outermost = [user].into_iter().chain(nesting.around(user)).filter(repeats).last();
            let time = outermost.map_or(time, |looped| nesting.end(looped));
            if time >= ends[value].0 {
                ends[value] = (time, nesting.reader(value, user));
            }
        };
        for id in self.walk(&self.body) {
            let (op, mut time) = (&self.nodes[id].op, nesting.start(id));
            op.operands().into_iter().for_each(|operand| need(operand, id, time));
            for region in op.regions() {
                time = region.nodes.last().map_or(time, |&last| nesting.end(last)) + 1;
                region.yields.iter().for_each(|&value| need(value, id, time));
            }
        }
        Lifetimes { nesting, ends }
    }
}

impl Lifetimes {
    /// The node of its own region after which `value` is dead, unless it is unused or that region
    /// yields it.
    pub fn last_reader(&self, value: ValueId) -> Option<NodeId> {
        self.ends[value].1
    }

    /// The values that are held once `node` has started.
    pub fn held_at(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        let time = self.nesting.start(node);
        let is_held =
            move |&it: &ValueId| (self.nesting.defined(it)..self.ends[it].0).contains(&time);
        self.ends.ids().filter(is_held)
    }

    /// For each node, the sum of the `sizes` of what is [held](Self::held_at) there.
    pub fn totals(&self, sizes: &Arena<ValueId, u64>) -> Arena<NodeId, u64> {
        let mut changes = vec![0i128; self.nesting.clock as usize + 1];
        for (value, &(needed, _)) in self.ends.iter() {
            changes[self.nesting.defined(value) as usize] += i128::from(sizes[value]);
            changes[needed as usize] -= i128::from(sizes[value]);
        }
        (1..changes.len()).for_each(|time| changes[time] += changes[time - 1]);
        self.nesting.nodes.map(|it| u64::try_from(changes[it.start as usize]).unwrap_or(u64::MAX))
    }
}
