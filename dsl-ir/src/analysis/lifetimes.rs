//! Which tiles take room at the same time.

use crate::{Arena, Kernel, NodeId, Op, Region, ValueId};

/// When each tile is held, counted in program order.
pub struct Lifetimes {
    /// From when it is defined to when it is last needed. A result may take a dying operand's room.
    held: Arena<ValueId, (u32, u32)>,
    /// When each node runs.
    times: Arena<NodeId, u32>,
    clock: u32,
}

impl Kernel {
    /// When each tile is held.
    pub fn lifetimes(&self) -> Lifetimes {
        let (held, times) = (self.values.map(|_| (0, 0)), self.nodes.map(|_| 0));
        let mut lifetimes = Lifetimes { held, times, clock: 0 };
        lifetimes.region(self, &self.body);
        lifetimes
    }
}

impl Lifetimes {
    fn region(&mut self, kernel: &Kernel, region: &Region) {
        self.define(&region.params);
        for &id in &region.nodes {
            self.clock += 1;
            let (node, start) = (&kernel.nodes[id], self.clock);
            self.times[id] = start;
            self.need(&node.op.operands());
            node.op.regions().into_iter().for_each(|inner| self.region(kernel, inner));
            if matches!(node.op, Op::For(_)) {
                // The next iteration needs again what this one took from outside.
                for value in self.held.ids() {
                    let (defined, needed) = &mut self.held[value];
                    if *defined < start && *needed > start {
                        *needed = self.clock;
                    }
                }
            }
            self.define(&node.results);
        }
        self.clock += 1;
        self.need(&region.yields);
    }

    fn define(&mut self, values: &[ValueId]) {
        values.iter().for_each(|&value| self.held[value] = (self.clock, self.clock));
    }

    fn need(&mut self, values: &[ValueId]) {
        values.iter().for_each(|&value| self.held[value].1 = self.clock);
    }

    /// The values that are held once `node` has started.
    pub fn held_at(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        let time = self.times[node];
        let is_held = move |&(defined, needed): &(u32, u32)| defined <= time && time < needed;
        self.held.iter().filter(move |(_, span)| is_held(span)).map(|(value, _)| value)
    }

    /// For each node, the sum of the `sizes` of what is [held](Self::held_at) there.
    pub fn totals(&self, sizes: &Arena<ValueId, u64>) -> Arena<NodeId, u64> {
        let mut changes = vec![0i128; self.clock as usize + 1];
        for (value, &(defined, needed)) in self.held.iter() {
            changes[defined as usize] += i128::from(sizes[value]);
            changes[needed as usize] -= i128::from(sizes[value]);
        }
        (1..changes.len()).for_each(|time| changes[time] += changes[time - 1]);
        self.times.map(|&time| u64::try_from(changes[time as usize]).unwrap_or(u64::MAX))
    }
}
