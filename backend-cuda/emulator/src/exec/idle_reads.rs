//! Excuses a racing load from global memory if its thread makes no use of the value.
//!
//! When a tile is smaller than its block, compilers let several threads load the same element
//! and only one of them store it. An update in place then races with the spare loads, harmlessly.

use std::collections::{BTreeMap, HashMap};

use crate::hazard::Hazard;
use crate::program::{Op, Program};
use crate::types::lanes;

/// A load and the warp that ran it.
pub(super) type Load = (usize, usize);

pub(super) struct IdleReads {
    code_length: usize,
    /// For each warp and each instruction, the lanes that have run it.
    ran: Vec<u32>,
    /// For each load that has raced, the report for each lane of it that did.
    races: BTreeMap<Load, BTreeMap<usize, Hazard>>,
    /// The result of [`consumers`] for those loads.
    consumers: HashMap<usize, Option<Vec<usize>>>,
}

impl IdleReads {
    pub fn new(program: &Program, warps: usize) -> IdleReads {
        let (code_length, races, consumers) = (program.code.len(), BTreeMap::new(), HashMap::new());
        IdleReads { code_length, ran: vec![0; warps * code_length], races, consumers }
    }

    #[inline]
    pub fn note_run(&mut self, warp: usize, pc: usize, mask: u32) {
        self.ran[warp * self.code_length + pc] |= mask;
    }

    /// Those of `readers` that have no race on record for this load.
    pub fn unrecorded(&self, load: Load, readers: u32) -> impl Iterator<Item = usize> + use<> {
        let known = self.races.get(&load).into_iter().flat_map(BTreeMap::keys);
        lanes(known.fold(readers, |rest, lane| rest & !(1 << lane)))
    }

    pub fn record(&mut self, program: &Program, load: Load, lane: usize, race: Hazard) {
        self.consumers.entry(load.0).or_insert_with(|| consumers(program, load.0));
        self.races.entry(load).or_default().insert(lane, race);
    }

    /// A race whose reader has by now run an instruction that may use the value.
    pub fn harmful(&self) -> Option<&Hazard> {
        self.races.iter().find_map(|(&(pc, warp), races)| {
            let ran = &self.ran[warp * self.code_length..];
            let users = match &self.consumers[&pc] {
                Some(consumers) => consumers.iter().fold(0, |all, &pc| all | ran[pc]),
                None => u32::MAX,
            };
            races.iter().find(|race| users >> race.0 & 1 != 0).map(|race| race.1)
        })
    }
}

/// The instructions with an effect that a loaded value can reach through registers. `None` if it
/// can matter to a thread that runs none of them, as a branch's predicate does.
fn consumers(program: &Program, load: usize) -> Option<Vec<usize>> {
    let mut readers = vec![Vec::new(); program.slots];
    for (pc, instruction) in program.code.iter().enumerate() {
        instruction.reads.iter().for_each(|&slot| readers[slot].push(pc));
    }
    let (mut pending, mut found) = (program.code[load].writes.to_vec(), Vec::new());
    while let Some(slot) = pending.pop() {
        if program.returns(slot) {
            return None;
        }
        for pc in std::mem::take(&mut readers[slot]) {
            let instruction = &program.code[pc];
            match instruction.op {
                Op::Compute(..) | Op::ComputeMany(_) => pending.extend(&instruction.writes),
                _ if instruction.guard.is_some_and(|guard| guard.0 == slot) => return None,
                _ => found.push(pc),
            }
        }
    }
    Some(found)
}
