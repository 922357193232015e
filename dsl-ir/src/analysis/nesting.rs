//! Where each node lies in a kernel: when it runs, and which loops and `if`s are around it.

use crate::{Arena, Kernel, NodeId, Region, ValueId};

/// The order and nesting of a kernel's nodes, found in one walk. Times count in program order, with
/// one tick for each node and one for the end of each region.
pub struct Nesting {
    pub(super) nodes: Arena<NodeId, Place>,
    /// A value starts when it is defined. A loop's variable is in no region.
    values: Arena<ValueId, Place>,
    pub(super) clock: u32,
    regions: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub start: u32,
    end: u32,
    /// Counted from 1.
    region: u32,
    parent: Option<NodeId>,
}

impl Kernel {
    /// Where each node and value lies.
    pub fn nesting(&self) -> Nesting {
        let (nodes, values) =
            (self.nodes.map(|_| Place::default()), self.values.map(|_| Place::default()));
        let mut nesting = Nesting { nodes, values, clock: 0, regions: 0 };
        nesting.visit(self, &self.body, None);
        nesting
    }
}

impl Nesting {
    fn visit(&mut self, kernel: &Kernel, region: &Region, parent: Option<NodeId>) {
        self.regions += 1;
        let number = self.regions;
        let place = |start, end| Place { start, end, region: number, parent };
        region.params.iter().for_each(|&it| self.values[it] = place(self.clock, self.clock));
        for &id in &region.nodes {
            self.clock += 1;
            let (node, start) = (&kernel.nodes[id], self.clock);
            node.op.regions().into_iter().for_each(|inner| self.visit(kernel, inner, Some(id)));
            self.nodes[id] = place(start, self.clock);
            node.results.iter().for_each(|&it| self.values[it] = place(self.clock, self.clock));
        }
        self.clock += 1;
    }

    /// When `node` starts.
    pub fn start(&self, node: NodeId) -> u32 {
        self.nodes[node].start
    }

    /// When the last region of `node` ends; its start if it has none.
    pub fn end(&self, node: NodeId) -> u32 {
        self.nodes[node].end
    }

    /// When `value` is defined.
    pub fn defined(&self, value: ValueId) -> u32 {
        self.values[value].start
    }

    /// The node whose region `node` is in, unless that is the kernel's body.
    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.nodes[node].parent
    }

    /// The loops and `if`s around `node`, innermost first.
    pub fn around(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self.parent(node), |&inner| self.parent(inner))
    }

    /// The loops and `if`s around `node`, outermost first.
    pub fn ancestors(&self, node: NodeId) -> Vec<NodeId> {
        let mut around = Vec::from_iter(self.around(node));
        around.reverse();
        around
    }

    /// Whether two nodes are in the same region.
    pub fn are_beside(&self, node: NodeId, other: NodeId) -> bool {
        self.nodes[node].region == self.nodes[other].region
    }

    /// Whether `value` is defined in the very region that `node` is in.
    pub fn is_beside(&self, value: ValueId, node: NodeId) -> bool {
        self.values[value].region == self.nodes[node].region
    }

    /// The node in the region of `value` that is `user` or contains it. There is none if `user` is
    /// the loop or `if` to which that region yields the value.
    pub fn reader(&self, value: ValueId, user: NodeId) -> Option<NodeId> {
        [user].into_iter().chain(self.around(user)).find(|&node| self.is_beside(value, node))
    }
}
