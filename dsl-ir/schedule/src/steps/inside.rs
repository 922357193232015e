//! What a loop defines, which is all that may change from one iteration to the next.

use std::collections::HashSet;

use tilewright_ir::{AxisId, Kernel, LoopVar, NodeId, Op, ValueId};

pub(super) struct Inside {
    /// The nodes of its body at any depth, in program order.
    pub nodes: Vec<NodeId>,
    /// Its own axis, and those that its body defines.
    pub axes: HashSet<AxisId>,
    /// Its variable and parameters, and every value that its body defines.
    pub values: HashSet<ValueId>,
}

impl Inside {
    /// For the loop at `node`.
    pub fn of(kernel: &Kernel, node: NodeId) -> Self {
        let nodes = kernel.walk(kernel.nodes[node].op.regions()[0]);
        let mut values: HashSet<ValueId> =
            nodes.iter().flat_map(|&inner| &kernel.nodes[inner].results).copied().collect();
        let mut axes = HashSet::new();
        for &node in nodes.iter().chain([&node]) {
            match &kernel.nodes[node].op {
                Op::For(looped) => {
                    values.extend(&looped.body.params);
                    match looped.var {
                        LoopVar::Tiles(axis) => axes.insert(axis),
                        LoopVar::Range(index) => values.insert(index),
                    };
                }
                Op::Whole { axis, .. } => _ = axes.insert(*axis),
                _ => {}
            }
        }
        Self { nodes, axes, values }
    }
}
