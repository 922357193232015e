//! How staging buffers are laid out, and which of them can share room.

use std::cmp::Reverse;

use crate::{Access, AxisId, AxisKind, BufferId, Kernel, NodeId, Op};

impl Kernel {
    /// The axes of `access`, from the one along which a row-major tensor's addresses are closest.
    pub fn memory_order(&self, access: &Access) -> Vec<AxisId> {
        let mut axes = self.axes_of(&access.index);
        axes.sort_by_key(|&axis| {
            let place = access.index.iter().rposition(|&index| self.ty(index).has(axis));
            (Reverse(place), self.axes[axis].kind == AxisKind::Whole)
        });
        axes
    }

    /// The axes of a staging buffer, from the one that its rows run along.
    pub fn buffer_order(&self, buffer: BufferId) -> Vec<AxisId> {
        let order = self.ops().find_map(|op| match op {
            Op::Stage { buffer: filled, access, .. } if *filled == buffer => {
                Some(self.memory_order(access))
            }
            _ => None,
        });
        order.unwrap_or_else(|| self.buffers[buffer].ty.axes.clone())
    }

    /// The first buffer whose room `buffer` can use, which may be itself. Loops that follow one
    /// another share the room for like tiles of one tensor, as the two loops of a `peel` do.
    pub fn buffer_home(&self, buffer: BufferId) -> BufferId {
        let around = |buffer| {
            let fills = |&node: &NodeId| matches!(self.nodes[node].op, Op::Stage { buffer: filled, .. } if filled == buffer);
            let mut around = self.ancestors(self.walk(&self.body).into_iter().find(fills)?);
            around.retain(|&node| !matches!(self.nodes[node].op, Op::Pipelined { .. }));
            around.pop().map(|innermost| (around, innermost))
        };
        let shape = |buffer| {
            let size = |axis: AxisId| match self.axes[axis].kind {
                AxisKind::Loop => (None, Some(&self.axes[axis].name)),
                AxisKind::Block | AxisKind::Whole => (Some(axis), None),
            };
            let sizes: Vec<_> = self.buffer_order(buffer).into_iter().map(size).collect();
            (sizes, self.buffers[buffer].slots)
        };
        let tensor = self.buffers[buffer].tensor;
        let mut alike: Vec<BufferId> = self.buffers.ids().collect();
        alike.retain(|&other| self.buffers[other].tensor == tensor);
        let Some((outer, own)) = around(buffer).filter(|_| alike.len() > 1) else { return buffer };
        alike
            .retain(|&it| shape(it) == shape(buffer) && around(it).is_some_and(|it| it.0 == outer));
        // The n-th such buffer of each loop takes the n-th place.
        let rank = |it: BufferId, within| {
            alike.iter().filter(|&&other| other < it && around(other).unzip().1 == within).count()
        };
        let place = rank(buffer, Some(own));
        alike.iter().copied().find(|&it| rank(it, around(it).unzip().1) == place).unwrap_or(buffer)
    }
}
