//! The shape of a kernel's dots: which axes are rows and which columns, and whether one dot feeds
//! another. The defaults and the backends' choice of matrix instructions start from these.

use std::collections::HashSet;

use crate::{AxisId, Kernel, NodeId, Op, ValueId};

impl Kernel {
    /// The axes of a dot that only its left operand has, and those that only its right one has.
    pub fn own_axes(&self, dot: &Op) -> Option<[Vec<AxisId>; 2]> {
        let Op::Dot { left, right, .. } = *dot else { return None };
        Some([(left, right), (right, left)].map(|(own, other)| {
            self.ty(own).axes.iter().copied().filter(|&axis| !self.ty(other).has(axis)).collect()
        }))
    }

    /// Whether `op` is a dot in which each operand has an axis of its own.
    pub fn multiplies_matrices(&self, op: &Op) -> bool {
        self.own_axes(op).is_some_and(|own| own.iter().all(|axes| !axes.is_empty()))
    }

    /// Sees `dot` as a product of matrices whose columns `pick` chooses among the axes that only
    /// one operand has. Gives the operands, that with the columns second; the axes that only the
    /// first has, which may be the rows; and the columns.
    pub fn as_product(
        &self,
        dot: &Op,
        pick: impl Fn(&[AxisId]) -> Option<AxisId>,
    ) -> Option<([ValueId; 2], Vec<AxisId>, Option<AxisId>)> {
        let (&Op::Dot { left, right, .. }, [of_left, of_right]) = (dot, self.own_axes(dot)?) else {
            return None;
        };
        let columns = pick(&[&of_left[..], &of_right].concat());
        Some(match columns.is_some_and(|axis| of_left.contains(&axis)) {
            true => ([right, left], of_right, columns),
            false => ([left, right], of_left, columns),
        })
    }

    /// The node of every dot, in program order.
    pub fn dot_nodes(&self) -> Vec<NodeId> {
        let mut nodes = self.walk(&self.body);
        nodes.retain(|&node| matches!(self.nodes[node].op, Op::Dot { .. }));
        nodes
    }

    /// Every dot with the axes of its result.
    pub fn dots(&self) -> Vec<(&Op, &[AxisId])> {
        let dots = self.live_nodes().filter(|node| matches!(node.op, Op::Dot { .. }));
        dots.map(|dot| (&dot.op, self.ty(dot.results[0]).axes.as_slice())).collect()
    }

    /// Whether some dot multiplies what is computed from another's result, as in attention.
    pub fn chains_dots(&self) -> bool {
        fn follow(kernel: &Kernel, region: &crate::Region, derived: &mut HashSet<ValueId>) -> bool {
            for node in region.nodes.iter().map(|&node| &kernel.nodes[node]) {
                let (operands, regions) = (node.op.operands(), node.op.regions());
                let is_dot = matches!(node.op, Op::Dot { .. });
                if (is_dot && operands[..2].iter().any(|it| derived.contains(it)))
                    || regions.iter().any(|inner| follow(kernel, inner, derived))
                {
                    return true;
                }
                let mut sources = regions.iter().flat_map(|inner| &inner.yields).chain(&operands);
                if is_dot || sources.any(|it| derived.contains(it)) {
                    derived.extend(&node.results);
                }
            }
            false
        }
        follow(self, &self.body, &mut HashSet::new())
    }

    /// For each of the [`dots`](Self::dots), how many tiles with the axes of its result the loops
    /// around it carry; at least 1.
    pub fn tiles_like_results(&self) -> Vec<u64> {
        let nesting = self.nesting();
        let count = |dot: NodeId| {
            let axes = &self.ty(self.nodes[dot].results[0]).axes;
            let mut carried = HashSet::new();
            for around in nesting.ancestors(dot) {
                if let Op::For(looped) = &self.nodes[around].op {
                    looped.inits.iter().for_each(|init| _ = carried.remove(init));
                    let params = looped.body.params.iter();
                    carried.extend(params.filter(|&&it| self.ty(it).axes == *axes).copied());
                }
            }
            carried.len().max(1) as u64
        };
        self.dot_nodes().into_iter().map(count).collect()
    }

    /// The axis of each reduction, scan and dot.
    pub fn reduced_axes(&self) -> impl Iterator<Item = AxisId> {
        self.ops().filter_map(|op| match *op {
            Op::Reduce { axis, .. } | Op::Scan { axis, .. } | Op::Dot { axis, .. } => Some(axis),
            _ => None,
        })
    }
}
