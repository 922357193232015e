//! Runs the instructions that exchange values within a warp, for which its divergent threads must
//! first meet.

use super::block::Votes;
use super::warp::{Path, State};
use super::{Flow, Machine, Run};
use crate::hazard::HazardKind;
use crate::program::{Collective, Op, ShuffleMode, Slot};
use crate::types::{Lanes, lanes, lanes_where};

/// The lane that `lane` reads from, if it is in range.
fn shuffle_source(mode: ShuffleMode, lane: usize, operand: u64, clamp: u64) -> Option<usize> {
    let (lane, operand) = (lane as i32, operand as i32 & 31);
    let segment = (clamp >> 8) as i32 & 31;
    let bound = lane & segment | clamp as i32 & 31 & !segment;
    let source = match mode {
        ShuffleMode::Up => return (lane - operand >= bound).then_some((lane - operand) as usize),
        ShuffleMode::Down => lane + operand,
        ShuffleMode::Butterfly => lane ^ operand,
        ShuffleMode::Index => lane & segment | operand & !segment,
    };
    (source <= bound).then_some(source as usize)
}

impl Machine<'_, '_> {
    /// The live threads that some threads' member masks name.
    fn members(&self, slot: Slot, of: u32) -> u32 {
        let masks = &self.warp.registers[slot];
        lanes(of).fold(0, |all, lane| all | masks[lane] as u32) & self.warp.live
    }

    pub fn collective(&mut self, members: Slot, op: &Collective) -> Run<Flow> {
        if self.members(members, self.active) & !self.active != 0 {
            return Ok(Flow::Park);
        }
        for (mask, group) in self.by_value(members) {
            if group != mask & self.warp.live {
                let message = format!(
                    "lanes {group:#010x} give the member mask {mask:#010x}, which must be theirs"
                );
                return Err(self.fault_of(group, HazardKind::DivergentBarrier, message).into());
            }
            self.exchange(op, group);
            if group == self.warp.live {
                self.block.order.converge(self.warp.index);
            }
        }
        Ok(Flow::Next)
    }

    fn exchange(&mut self, op: &Collective, group: u32) {
        let registers = &self.warp.registers;
        let each = |f: &dyn Fn(usize) -> u64| -> Lanes { std::array::from_fn(f) };
        let (to, values, flag) = match *op {
            Collective::Sync => return self.block.order.sync_lanes(self.warp.index, group),
            Collective::Shuffle { mode, to, value, lane: operand, clamp } => {
                let (mut values, mut in_range) = ([0; 32], [0; 32]);
                for lane in 0..32 {
                    let source = shuffle_source(
                        mode,
                        lane,
                        registers[operand][lane],
                        registers[clamp][lane],
                    );
                    let from = source.unwrap_or(lane);
                    // What a thread outside the mask gives is undefined: make it a NaN.
                    values[lane] =
                        if group >> from & 1 != 0 { registers[value][from] } else { u64::MAX };
                    in_range[lane] = source.is_some().into();
                }
                (to[0], values, Some((to[1], in_range)))
            }
            Collective::Vote { mode, to, condition } => {
                let mut votes = Votes::default();
                votes.add(self.warp.satisfying(condition, group), group);
                (to, [votes.result(mode); 32], None)
            }
            Collective::Match { all, to, value, ty } => {
                let key = |lane: usize| registers[value][lane] & ty.width().mask;
                let peers = |lane| lanes_where(group, |other| key(other) == key(lane));
                let values =
                    each(&|lane| if all && peers(lane) != group { 0 } else { peers(lane).into() });
                (to[0], values, Some((to[1], values.map(|mask| (mask != 0).into()))))
            }
            Collective::Reduce { to, value, ref combine } => {
                let total =
                    lanes(group).map(|lane| registers[value][lane]).reduce(|a, b| combine(a, b, 0));
                (to, [total.unwrap_or(0); 32], None)
            }
            Collective::Elect { to } => {
                let leader = group.trailing_zeros() as usize;
                (to[0], [leader as u64; 32], Some((to[1], each(&|lane| (lane == leader).into()))))
            }
        };
        self.warp.write(to, group, &values);
        if let Some((slot, flags)) = flag {
            self.warp.write(slot, group, &flags);
        }
    }

    /// Every path is parked. Only `bar.warp.sync` and an unaligned `barrier` let threads meet at
    /// different instructions; anything else is a fault.
    pub fn rendezvous(&mut self) -> Run<()> {
        let code = &self.grid.program.code;
        let paths = self.warp.paths.clone();
        (self.pc, self.active) = (paths[0].pc, paths[0].mask);
        let sync_members = |path: &Path| match code[path.pc].op {
            Op::Collective { members, op: Collective::Sync } => self.members(members, path.mask),
            _ => 0,
        };
        let met = paths.iter().map(sync_members).find(|&members| {
            let same = paths.iter().filter(|path| sync_members(path) == members);
            members != 0 && same.fold(0, |all, path| all | path.mask) == members
        });
        let unaligned = |path: &Path| match &code[path.pc].op {
            Op::Barrier(barrier) if !barrier.aligned && barrier.reduction.is_none() => {
                let id = self.warp.registers[barrier.id][path.mask.trailing_zeros() as usize];
                Some((id as u32, barrier.waits))
            }
            _ => None,
        };
        let at_one_barrier = paths
            .iter()
            .all(|path| unaligned(path).is_some() && unaligned(path) == unaligned(&paths[0]));
        let moving = match (met, &code[self.pc].op) {
            (Some(members), _) => {
                self.block.order.sync_lanes(self.warp.index, members);
                members
            }
            (None, Op::Barrier(barrier)) if at_one_barrier => {
                self.arrive(barrier).map(|()| u32::MAX)?
            }
            _ => {
                let message = "it needs threads of the warp that wait at another instruction";
                let mut hazard = self.fault(HazardKind::DivergentBarrier, message);
                hazard.others.extend(paths[1..].iter().map(|path| self.site(path.mask, path.pc)));
                return Err(hazard.into());
            }
        };
        self.warp.paths.retain(|path| path.mask & moving == 0);
        for path in paths.iter().filter(|path| path.mask & moving != 0) {
            self.grid.executed[path.pc] += 1;
            self.warp.place(path.pc + 1, path.mask, State::Ready);
        }
        Ok(())
    }
}
