//! A sum that is long enough to drift, and the lengths at which that matters.

use tilewright_ir::{Expr, Kernel, NodeId, ValueId};

use super::chain::Chain;

/// The additions in a run, which is then within 0.025%.
pub const RUN: u64 = 1 << 12;
/// The most additions for which a launch does without a total. Equal terms stay within 0.075%.
pub(super) const SHORT: i64 = 1 << 15;

/// An `f32` sum that a loop carries, and that may take more than a run.
#[derive(Clone, Debug)]
pub struct LongSum {
    /// The loop.
    pub node: NodeId,
    /// The loop or `if` that it lies directly in.
    pub(super) parent: Option<NodeId>,
    /// The sum's place among the values that it carries.
    pub place: usize,
    /// The sum as an iteration finds it.
    pub param: ValueId,
    /// The additions in an iteration, apart from those in inner loops that have long sums too.
    pub additions: u64,
    /// Whether there are such loops.
    pub(super) is_nest: bool,
    /// The additions in the whole loop, if a launch can tell.
    pub(super) length: Option<Expr>,
    pub(super) chain: Chain,
}

impl LongSum {
    /// Whether the loop uses the sum so far, as a running sum does.
    pub fn is_read(&self) -> bool {
        self.chain.is_read
    }

    /// The node at which each iteration first multiplies the sum, if there is one, and the factor.
    /// Where that is not 1, the total has to rejoin the sum beforehand.
    pub fn scaling(&self, kernel: &Kernel) -> Option<(NodeId, ValueId)> {
        let (node, place) = self.chain.scaling?;
        Some((node, kernel.nodes[node].op.operands()[1 - place]))
    }

    pub(super) fn name<'a>(&self, kernel: &'a Kernel) -> &'a str {
        kernel.values[self.param].name.as_deref().unwrap_or("sum")
    }
}
