//! Finds the part of a kernel that starts its pipelined copies.

use std::collections::HashSet;

use crate::{Kernel, LoopVar, NodeId, Op};

impl Kernel {
    /// The nodes that a thread must run to start every pipelined copy and do nothing else. The error
    /// names what such a thread could not compute.
    pub fn producer_nodes(&self) -> Result<HashSet<NodeId>, &'static str> {
        let nesting = self.nesting();
        let pipelined = self.stages.iter().filter(|(buffer, _)| self.buffers[**buffer].slots > 1);
        let mut wanted: Vec<NodeId> = pipelined.map(|(_, &stage)| stage).collect();
        let carried: HashSet<_> =
            self.loops().into_iter().flat_map(|(_, it)| &it.body.params).collect();
        let mut needed = HashSet::new();
        while let Some(id) = wanted.pop() {
            if !needed.insert(id) {
                continue;
            }
            wanted.extend(nesting.parent(id));
            let operands = match &self.nodes[id].op {
                Op::For(looped) => vec![looped.lo, looped.hi],
                Op::Index(used) | Op::Bound(used, _) => {
                    wanted.extend(self.binders.get(&LoopVar::Tiles(*used)));
                    Vec::new()
                }
                op => op.operands(),
            };
            for operand in operands {
                match self.op_of(operand) {
                    None if carried.contains(&operand) => {
                        return Err("a variable that a loop changes");
                    }
                    None | Some(Op::Const(_) | Op::Extent(_) | Op::Scalar(_)) => {}
                    Some(Op::Index(_) | Op::Bound(..) | Op::Broadcast(_) | Op::Map(..)) => {}
                    Some(Op::Load { access, .. }) if self.ty(operand).is_scalar() => {
                        if self.signature.params[access.tensor].is_mutable() {
                            return Err("an element of an output");
                        }
                    }
                    Some(_) => return Err("a tile, or the result of a loop or an `if`"),
                }
                wanted.extend(self.values[operand].node);
            }
        }
        Ok(needed)
    }
}
