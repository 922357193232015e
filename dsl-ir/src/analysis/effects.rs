//! What a kernel does to the world outside it: the tensors that it reads and writes, and its printing.

use crate::{Access, Kernel, Op, ParamId, WriteMode};

impl Kernel {
    /// Whether it has a `println!`.
    pub fn prints(&self) -> bool {
        self.ops().any(|op| matches!(op, Op::Print(_)))
    }

    /// What each load reads, staged or not.
    pub fn reads(&self) -> impl Iterator<Item = &Access> {
        self.ops().filter(|op| !matches!(op, Op::Write { .. })).filter_map(Op::access)
    }

    /// Whether the body stores or scatters to `tensor`.
    pub fn writes(&self, tensor: ParamId) -> bool {
        self.ops().any(|op| matches!(op, Op::Write { access, .. } if access.tensor == tensor))
    }

    /// Whether the body stores a tile to `tensor` at a linear index.
    pub fn stores_tile(&self, tensor: ParamId) -> bool {
        self.ops().any(|op| {
            matches!(op, Op::Write { access, mode: WriteMode::Store, .. }
                if access.tensor == tensor && self.is_regular(access))
        })
    }
}
