//! What the parser tells the proofs about the source, which the IR no longer shows.

use std::collections::{HashMap, HashSet};

use crate::{NodeId, Pos, ValueId};

/// What the proofs need to know of the source, beyond the IR.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    /// How many nodes of the body come before the `blocks` loop.
    pub nodes_before_blocks: usize,
    /// The subtractions of `usize` scalars, which must not go below zero.
    pub differences: HashSet<NodeId>,
    /// The divisions and remainders of integer scalars, whose divisor must not be zero.
    pub divisions: HashSet<NodeId>,
    /// The source of each part of the index of a load or a write.
    pub index_sources: HashMap<NodeId, Vec<Pos>>,
    /// The range of each sequential loop, which its `i64` bounds should equal.
    pub ranges: HashMap<NodeId, WrittenRange>,
}

/// The ends of a range, in the type that they are written in.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct WrittenRange {
    pub lo: ValueId,
    pub hi: ValueId,
    pub is_inclusive: bool,
}
