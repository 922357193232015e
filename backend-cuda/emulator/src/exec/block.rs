//! The state of a running block: its shared memory, its barriers, and what its threads know of each
//! other's accesses.

use std::collections::HashMap;

use super::idle_reads::IdleReads;
use crate::memory::Buffer;
use crate::program::VoteMode;
use crate::race::{Event, Order, Release, Shadow, View};

/// What the warps of a block share.
pub(super) struct Block {
    pub index: u32,
    pub shared: Buffer,
    pub shadow: Shadow,
    pub order: Order,
    pub barriers: Barriers,
    /// In the order in which their addresses were first used.
    pub mbarriers: Vec<Mbarrier>,
    /// What releases have left at each address for this block alone.
    pub released: HashMap<u64, Release>,
    /// For each warp.
    pub wgmmas_issued: Vec<u32>,
    pub idle_reads: IdleReads,
}

/// A barrier that some warps have arrived at.
#[derive(Default)]
pub(super) struct Gathering {
    /// `None` for all warps that have not exited.
    pub expected_warps: Option<u32>,
    pub arrivals: u32,
    pub waiters: u32,
    /// What the warps that only arrived knew.
    pub view: View,
    pub votes: Votes,
    /// The first arrival: its warp, lanes and instruction.
    pub first: (usize, u32, usize),
    /// Whether all threads of the block are to be at the same instruction: `__syncthreads()`.
    pub is_uniform: bool,
}

pub(super) struct Barriers {
    pub gatherings: [Option<Gathering>; 16],
    pub warps: u32,
    pub live_warps: u32,
    /// For each warp that may leave its barrier, the votes cast there.
    pub passes: Vec<Option<Votes>>,
    /// A thread that stored something after its last barrier and then exited: its warp, lanes
    /// and instruction. One that exits with nothing done is no fault.
    pub absentee: Option<(usize, u32, usize)>,
}

impl Barriers {
    pub fn new(warps: usize) -> Barriers {
        let all = u32::MAX >> (32 - warps);
        let (gatherings, passes) = (Default::default(), vec![None; warps]);
        Barriers { gatherings, warps: all, live_warps: all, passes, absentee: None }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Votes {
    ballot: u32,
    ayes: u32,
    voters: u32,
}

impl Votes {
    pub fn add(&mut self, ayes: u32, voters: u32) {
        self.ballot = ayes;
        self.ayes += ayes.count_ones();
        self.voters += voters.count_ones();
    }

    pub fn result(self, mode: VoteMode) -> u64 {
        match mode {
            VoteMode::All => (self.ayes == self.voters).into(),
            VoteMode::Any => (self.ayes > 0).into(),
            VoteMode::Uniform => (self.ayes == 0 || self.ayes == self.voters).into(),
            VoteMode::Ballot => self.ballot.into(),
            VoteMode::Count => self.ayes.into(),
        }
    }
}

#[derive(Default)]
pub(super) struct Mbarrier {
    pub address: u64,
    pub is_valid: bool,
    pub expected: i64,
    pub pending: i64,
    pub bytes: i64,
    pub phase: u32,
    /// What the arrivals so far have released, and what those of the completed phases did.
    pub gathered: View,
    pub completed: View,
    /// The last bulk load that signals it, and the lane that issued it.
    pub last_load: Option<(Event, usize)>,
}
