//! The state that all blocks of a launch share: global memory and its shadow, the budget, and the
//! counts.

use std::collections::HashMap;

use crate::counters::{Counters, LineCounters, Traffic};
use crate::hazard::{Hazard, Site};
use crate::launch::Launch;
use crate::memory::{Buffer, GlobalMemory};
use crate::program::Program;
use crate::race::{Release, Shadow};
use crate::types::{Lanes, Space};

/// The addresses of a module's variables on a device.
pub(crate) struct Variables {
    pub const_bank: u64,
    pub addresses: Vec<u64>,
}

pub(crate) struct Grid<'a> {
    pub(super) program: &'a Program,
    pub(super) launch: &'a Launch,
    pub(super) variables: &'a Variables,
    pub(super) memory: &'a mut GlobalMemory,
    pub(super) output: &'a mut String,
    pub(super) params: Buffer,
    pub(super) shadow: Shadow,
    /// What releases at device scope have left at each global address.
    pub(super) released: HashMap<u64, Release>,
    pub(super) budget: u64,
    /// Counts whatever could end another thread's wait.
    pub(super) progress: u64,
    /// A read of unwritten memory is held back for a while. If a missing barrier is its cause,
    /// the write soon follows, and the race is the better report.
    pub(super) unwritten_read: Option<Hazard>,
    pub(super) executed: Vec<u64>,
    pub(super) traffic: Vec<Traffic>,
    pub(super) barriers: u64,
    /// The register files of finished warps, for the next block.
    pub(super) spare_registers: Vec<Vec<Lanes>>,
    pub(super) random: Option<u64>,
}

/// A linear index as x, y and z.
pub(super) fn coordinates(index: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [index % x, index / x % y, index / x / y]
}

impl<'a> Grid<'a> {
    pub fn new(
        program: &'a Program,
        launch: &'a Launch,
        params: &[u8],
        variables: &'a Variables,
        memory: &'a mut GlobalMemory,
        output: &'a mut String,
    ) -> Grid<'a> {
        Grid {
            program,
            launch,
            variables,
            memory,
            output,
            params: Buffer::constant(params),
            shadow: Shadow::new(Space::Global),
            released: HashMap::new(),
            budget: launch.budget,
            progress: 0,
            unwritten_read: None,
            executed: vec![0; program.code.len()],
            traffic: vec![Traffic::default(); program.code.len()],
            barriers: 0,
            spare_registers: Vec::new(),
            random: launch.seed,
        }
    }

    pub(super) fn site(&self, block: u32, warp: usize, lane: usize, pc: usize) -> Site {
        Site {
            block: coordinates(block, self.launch.grid),
            thread: coordinates((32 * warp + lane) as u32, self.launch.block),
            location: self.program.origins[pc].0.clone(),
        }
    }

    pub(super) fn counters(&self) -> Counters {
        let counts = self.executed.iter().zip(&self.traffic);
        let ran = self.program.origins.iter().zip(counts).filter(|(_, counts)| *counts.0 > 0);
        let lines = ran.map(|((location, kind), (&executed, &traffic))| LineCounters {
            location: location.clone(),
            kind: *kind,
            executed,
            traffic,
        });
        Counters::new(lines.collect(), self.barriers)
    }
}
