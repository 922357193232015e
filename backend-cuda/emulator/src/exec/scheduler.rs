//! Decides which blocks run and when each warp has its turn, and notices a deadlock.
//!
//! Blocks run one at a time unless the launch asks for more, or all that have started wait on
//! global memory. A launch's seed shuffles the order of blocks and the lengths of turns.

use std::collections::HashMap;

use super::block::{Barriers, Block};
use super::idle_reads::IdleReads;
use super::warp::Warp;
use super::{Grid, Machine, Run};
use crate::counters::Counters;
use crate::error::Error;
use crate::hazard::{Address, Hazard, HazardKind, Site};
use crate::memory::{Buffer, reported};
use crate::race::{Order, Shadow};
use crate::types::Space;

/// A warp's turn, in instructions.
const TURN: u64 = 2000;
/// After this many rounds in which every warp only waits or polls, nothing ever will change.
const IDLE_ROUNDS_TO_DEADLOCK: u32 = 5000;
/// The most blocks that start early because the others wait.
const MAX_EARLY_BLOCKS: usize = 256;

impl Grid<'_> {
    pub fn run(mut self) -> Run<Counters> {
        let outcome = self.run_blocks();
        let kind = outcome.as_ref().err().and_then(Error::hazard).map(|hazard| hazard.kind);
        let explains_it = matches!(
            kind,
            Some(HazardKind::Race | HazardKind::MissingWait | HazardKind::DivergentBarrier)
        );
        match self.unwritten_read.take() {
            Some(hazard) if !explains_it => Err(Error::Hazard(Box::new(hazard))),
            _ => outcome.map(|()| self.counters()),
        }
    }

    fn run_blocks(&mut self) -> Run<()> {
        let mut waiting = self.block_order();
        let limit = self.launch.resident_blocks;
        let (mut width, mut idle_rounds) = (limit.map_or(1, usize::from), 0);
        let mut running: Vec<Resident> = Vec::new();
        loop {
            let starting = waiting.by_ref().take(width - running.len());
            running.extend(starting.map(|index| Resident::new(self, index)));
            if running.is_empty() {
                return Ok(());
            }
            let (progress, mut busy) = (self.progress, false);
            let first = self.random_below(running.len() as u64).unwrap_or(0);
            running.rotate_left(first as usize);
            for block in &mut running {
                busy |= block.round(self)?;
            }
            for block in running.extract_if(.., |block| block.is_finished()) {
                block.retire(self);
            }
            idle_rounds = if busy || self.progress != progress { 0 } else { idle_rounds + 1 };
            let has_room = limit.is_none() && width < MAX_EARLY_BLOCKS && waiting.len() > 0;
            if idle_rounds > 2 && has_room && running.iter().any(Resident::polls_memory) {
                (width, idle_rounds) = (width + 1, 0);
            } else if idle_rounds > IDLE_ROUNDS_TO_DEADLOCK {
                return Err(self.deadlock(&running, waiting.len()));
            }
        }
    }

    /// The block indices: in order, or in steps of a random stride that reaches each one once.
    fn block_order(&mut self) -> impl ExactSizeIterator<Item = u32> + use<> {
        fn gcd(a: u64, b: u64) -> u64 {
            if b == 0 { a } else { gcd(b, a % b) }
        }
        let count = self.launch.blocks();
        let first = self.random_below(count).unwrap_or(0);
        let mut stride = self.random_below(count).unwrap_or(1);
        while gcd(stride, count) != 1 {
            stride += 1;
        }
        (0..count as u32).map(move |i| ((first + u64::from(i) * stride) % count) as u32)
    }

    /// SplitMix64, if the launch has a seed.
    fn random_below(&mut self, bound: u64) -> Option<u64> {
        let state = self.random.as_mut()?;
        *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (*state ^ *state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        Some((mixed ^ mixed >> 31) % bound)
    }

    fn turn_length(&mut self) -> u64 {
        self.random_below(10).map_or(TURN, |power| 1 << power)
    }

    fn deadlock(&self, running: &[Resident], not_started: usize) -> Error {
        let mut sites: Vec<Site> = Vec::new();
        let mut address = None;
        for (site, waits_on) in running.iter().flat_map(|block| block.waits(self)) {
            if sites.iter().all(|seen| seen.location != site.location) {
                address = address.or(waits_on);
                sites.push(site);
            }
        }
        let mut message = "every running thread waits for something that never happens".to_owned();
        if not_started > 0 && running.iter().any(Resident::polls_memory) {
            message += &format!(", and {not_started} more blocks cannot start until one ends");
        }
        let (kind, site) = (HazardKind::Deadlock, sites.remove(0));
        Error::Hazard(Box::new(Hazard { kind, message, address, site, others: sites }))
    }
}

/// A block that has started, with its warps.
struct Resident {
    block: Block,
    warps: Vec<Warp>,
}

impl Resident {
    fn new(grid: &mut Grid, index: u32) -> Resident {
        let count = grid.launch.threads().div_ceil(32) as usize;
        let shared_bytes = match u64::from(grid.launch.shared_bytes) {
            0 => grid.program.static_shared_end(),
            dynamic => grid.program.dynamic_shared_offset + dynamic,
        };
        let block = Block {
            index,
            shared: Buffer::new(shared_bytes as usize),
            shadow: Shadow::new(Space::Shared),
            order: Order::new(index, count),
            barriers: Barriers::new(count),
            mbarriers: Vec::new(),
            released: HashMap::new(),
            wgmmas_issued: vec![0; count],
            idle_reads: IdleReads::new(grid.program, count),
        };
        Resident { block, warps: (0..count).map(|warp| Warp::new(grid, index, warp)).collect() }
    }

    /// Gives each warp a turn. Says whether any was still at work when its turn ended.
    fn round(&mut self, grid: &mut Grid) -> Run<bool> {
        let first = grid.random_below(self.warps.len() as u64).unwrap_or(0);
        let (later, sooner) = self.warps.split_at_mut(first as usize);
        let mut busy = false;
        for warp in sooner.iter_mut().chain(later).filter(|warp| warp.live != 0) {
            let length = grid.turn_length();
            let turn =
                Machine { grid, block: &mut self.block, warp, pc: 0, active: 0 }.turn(length);
            // A race comes first, as it may be the cause of whatever else went wrong.
            if let Some(race) = self.block.idle_reads.harmful() {
                return Err(race.clone().into());
            }
            busy |= turn?;
        }
        Ok(busy)
    }

    fn is_finished(&self) -> bool {
        self.warps.iter().all(|warp| warp.live == 0)
    }

    fn retire(self, grid: &mut Grid) {
        grid.spare_registers.extend(self.warps.into_iter().map(|warp| warp.registers));
    }

    /// Whether a warp waits on global memory, which another block could change.
    fn polls_memory(&self) -> bool {
        let mut addresses = self.warps.iter().filter_map(|warp| warp.stalled?.address);
        addresses.any(|address| reported(address).space == Space::Global)
    }

    /// Where each unfinished warp last had to wait, and on what address.
    fn waits(&self, grid: &Grid) -> Vec<(Site, Option<Address>)> {
        let unfinished = self.warps.iter().filter(|warp| warp.live != 0);
        let waits = unfinished.filter_map(|warp| {
            let stall = warp.stalled?;
            let site = grid.site(self.block.index, warp.index, stall.lane, stall.pc);
            Some((site, stall.address.map(reported)))
        });
        waits.collect()
    }
}
