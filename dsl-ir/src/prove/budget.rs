//! The limit on the work of the proofs, which keeps a hard kernel from stalling the build.

use crate::limits::MAX_PROOF_STEPS;

/// The work that proofs may still do. All the variants under one `#[kernel]` share one.
#[derive(Debug)]
pub struct Budget(pub(super) usize);

impl Default for Budget {
    fn default() -> Self {
        Self(MAX_PROOF_STEPS)
    }
}

impl Budget {
    /// Takes `steps` from it, unless too few are left.
    pub(super) fn spend(&mut self, steps: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(steps);
        (self.0 > 0).then_some(())
    }

    pub(super) fn is_spent(&self) -> bool {
        self.0 == 0
    }
}
