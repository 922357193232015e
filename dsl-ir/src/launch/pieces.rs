//! A graph's launches, cut into pieces that say what they wait for.

use std::ops::Range;

use crate::limits::MAX_GRID_RANK;

/// Some of one launch's blocks. A graph lists its pieces launch by launch, so that each waits only
/// for earlier ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The launch's place in the graph.
    pub launch: usize,
    /// Part of that launch's [`grid`](super::Launch::grid). It has whole tiles, and is not empty.
    pub grid: [(i64, i64); MAX_GRID_RANK],
    /// What must have finished before it starts.
    pub waits: Vec<Wait>,
    /// Addresses that it reads and no earlier launch writes, which can be fetched while it waits.
    pub ready: Range<u64>,
}

/// How a device would have a launch cut into [`Piece`]s.
#[derive(Clone, Copy, Debug)]
pub struct Division {
    /// About how many. More let later calls start sooner, and cost more to keep track of.
    pub pieces: u64,
    /// The positions that a block takes of each variable of `blocks`, if not the schedule's.
    pub sizes: Option<[u64; MAX_GRID_RANK]>,
    /// If not 0, each piece of a long range takes one in so many of the blocks that are left, so
    /// that workers finish together.
    pub taper: u64,
}

/// What a [`Piece`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The piece at this place.
    Piece(usize),
    /// Every piece of the launch at this place.
    Launch(usize),
}

impl Wait {
    /// Its place among counters that are kept for each of `pieces` and then for each launch.
    pub fn counter(self, pieces: usize) -> usize {
        match self {
            Self::Piece(place) => place,
            Self::Launch(place) => pieces + place,
        }
    }
}
