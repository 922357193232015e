//! How staging buffers are laid out, and which of them can share room.

use std::collections::HashMap;

use crate::{Arena, AxisId, AxisKind, Buffer, BufferId, Kernel, NodeId, Op, Region};

impl Kernel {
    /// The buffers that the `Stage`s directly in `region` fill.
    pub fn filled_buffers(&self, region: &Region) -> Vec<BufferId> {
        let filled = |&node: &NodeId| match self.nodes[node].op {
            Op::Stage { buffer, .. } => Some(buffer),
            _ => None,
        };
        region.nodes.iter().filter_map(filled).collect()
    }

    /// The axes of a staging buffer, from the one that its rows run along.
    pub fn buffer_order(&self, buffer: BufferId) -> Vec<AxisId> {
        let access = self.stages.get(&buffer).and_then(|&stage| self.nodes[stage].op.access());
        access.map_or_else(|| self.buffers[buffer].ty.axes.clone(), |it| self.memory_order(it))
    }

    /// For each buffer, the first one whose room it can use, which may be itself. Loops that follow
    /// one another share the room for like tiles of one tensor, as the two loops of a `peel` do.
    pub fn buffer_homes(&self) -> Arena<BufferId, BufferId> {
        let (nesting, mut counts, mut homes) = (self.nesting(), HashMap::new(), HashMap::new());
        let home = |(id, buffer): (BufferId, &Buffer)| {
            let around = self.stages.get(&id).into_iter().flat_map(|&it| nesting.around(it));
            let mut around =
                around.filter(|&node| !matches!(self.nodes[node].op, Op::Pipelined { .. }));
            let Some(own) = around.next() else { return id };
            // Loop axes of one name have one size.
            let size = |axis: AxisId| match self.axes[axis].kind {
                AxisKind::Loop => (None, Some(&self.axes[axis].name)),
                AxisKind::Block | AxisKind::Whole => (Some(axis), None),
            };
            let sizes: Vec<_> = self.buffer_order(id).into_iter().map(size).collect();
            let kind = (buffer.tensor, sizes, buffer.slots, around.next());
            // The n-th buffer of a kind in each loop takes the n-th place.
            let nth = *counts.entry((kind.clone(), own)).and_modify(|nth| *nth += 1).or_insert(0);
            *homes.entry((kind, nth)).or_insert(id)
        };
        self.buffers.iter().map(home).collect()
    }

    /// The buffers that have room of their own.
    pub fn home_buffers(&self) -> Vec<BufferId> {
        let homes = self.buffer_homes();
        homes.ids().filter(|&id| homes[id] == id).collect()
    }
}
