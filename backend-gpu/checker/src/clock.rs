//! Which accesses happen before which, by vector clocks.
//!
//! An agent is anything whose accesses finish in order: a subgroup's threads, their asynchronous copies,
//! their asynchronous products, or the TMA as it counts on one `mbarrier`. Each access has its agent's
//! stamp. A subgroup knows, for each agent, up to which stamp accesses lie before its own.

use tilewright_ir::Pos;

/// The agents that each subgroup has, in this order.
#[derive(Clone, Copy, PartialEq)]
pub enum Agent {
    Threads,
    Copies,
    Products,
}

pub const AGENTS_PER_SUBGROUP: usize = 3;
/// Stands for several threads of a subgroup, or for none in particular.
pub const SEVERAL: u32 = u32::MAX;

/// One read or write, as memory remembers it.
#[derive(Clone, Copy)]
pub struct Access {
    pub agent: usize,
    pub stamp: u32,
    pub thread: u32,
    pub is_atomic: bool,
    /// Whether the TMA or a warpgroup's product makes it.
    pub is_async_proxy: bool,
    pub pos: Option<Pos>,
}

/// What a subgroup knows, and what a barrier passes on.
#[derive(Clone, Default)]
pub struct Knowledge {
    /// For each agent, the latest stamp that is known to have finished.
    finished: Vec<u32>,
    /// The same for what a proxy fence has followed.
    fenced: Vec<u32>,
}

fn raise(stamps: &mut Vec<u32>, agent: usize, stamp: u32) {
    stamps.resize(stamps.len().max(agent + 1), 0);
    stamps[agent] = stamps[agent].max(stamp);
}

fn raise_all(stamps: &mut Vec<u32>, others: &[u32]) {
    others.iter().enumerate().rev().for_each(|(agent, &stamp)| raise(stamps, agent, stamp));
}

fn covers(stamps: &[u32], access: &Access) -> bool {
    stamps.get(access.agent).is_some_and(|&stamp| access.stamp <= stamp)
}

impl Knowledge {
    pub fn join(&mut self, other: &Self) {
        raise_all(&mut self.finished, &other.finished);
        raise_all(&mut self.fenced, &other.fenced);
    }

    pub fn finish(&mut self, agent: usize, stamp: u32) {
        raise(&mut self.finished, agent, stamp);
    }

    pub fn has_finished(&self, access: &Access) -> bool {
        covers(&self.finished, access)
    }
}

/// One subgroup's time.
pub struct Clock {
    /// The number of its first agent.
    first: usize,
    /// The stamps that its agents give now. For copies and products that is the open group's number.
    now: [u32; AGENTS_PER_SUBGROUP],
    /// The latest group of copies that each thread has waited for. Only that thread knows its own.
    landed: u32,
    pub knowledge: Knowledge,
}

impl Clock {
    pub fn new(subgroup: usize) -> Self {
        Self {
            first: subgroup * AGENTS_PER_SUBGROUP,
            now: [1; _],
            landed: 0,
            knowledge: Knowledge::default(),
        }
    }

    /// An access that one of its agents makes now.
    pub fn access(&self, agent: Agent, thread: u32, pos: Option<Pos>) -> Access {
        let (stamp, is_async_proxy) = (self.now[agent as usize], agent == Agent::Products);
        Access {
            agent: self.first + agent as usize,
            stamp,
            thread,
            is_atomic: false,
            is_async_proxy,
            pos,
        }
    }

    /// Its threads meet, so that each knows of what the others have finished.
    pub fn synchronize(&mut self) {
        self.knowledge.finish(self.first, self.now[Agent::Threads as usize]);
        self.knowledge.finish(self.first + Agent::Copies as usize, self.landed);
        self.commit(Agent::Threads);
    }

    pub fn proxy_fence(&mut self) {
        let Knowledge { finished, fenced } = &mut self.knowledge;
        raise_all(fenced, finished);
        raise(fenced, self.first, self.now[Agent::Threads as usize]);
        raise(fenced, self.first + Agent::Copies as usize, self.landed);
        self.commit(Agent::Threads);
    }

    /// Closes the agent's group.
    pub fn commit(&mut self, agent: Agent) {
        self.now[agent as usize] += 1;
    }

    /// Waits for all of the agent's closed groups but the latest `pending`.
    pub fn wait(&mut self, agent: Agent, pending: u32) {
        let stamp = self.now[agent as usize].saturating_sub(1 + pending);
        match agent {
            Agent::Copies => self.landed = self.landed.max(stamp),
            _ => self.knowledge.finish(self.first + agent as usize, stamp),
        }
    }

    /// What is missing between `old` and `new`, which this subgroup makes or starts, if anything is.
    #[inline]
    pub fn lacks(&self, old: &Access, new: &Access) -> Option<&'static str> {
        let is_own = old.thread == new.thread
            && old.thread != SEVERAL
            && (old.agent == self.first
                || (old.agent == self.first + Agent::Copies as usize && old.stamp <= self.landed));
        if old.is_atomic && new.is_atomic {
            None
        } else if !is_own && !self.knowledge.has_finished(old) {
            let is_by_threads =
                !old.is_async_proxy && old.agent.is_multiple_of(AGENTS_PER_SUBGROUP);
            Some(if is_by_threads { "barrier" } else { "wait, or barrier after it," })
        } else if new.is_async_proxy && !old.is_async_proxy && !covers(&self.knowledge.fenced, old)
        {
            Some("proxy fence")
        } else {
            None
        }
    }
}
