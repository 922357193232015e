//! Shared memory: where each array lies, and the barriers that the emitter's own exchanges need.
//!
//! A block's memory holds small exchanges, each in a place of its own; then the staging buffers;
//! then one area that all large exchanges share. After the buffers' last use that area moves down
//! over them. An exchange writes, waits at a barrier and reads. It also waits first, unless
//! some other barrier is certain to lie between it and the last reads of its place.

use tilewright_ir::{Diagnostic, words};
use tilewright_schedule::{CHUNK, Scheduled};

use super::code::Mark;
use super::function::Emitter;

/// The most bytes of one small exchange, and of all of them.
const SMALL: u32 = 1024;
const ALL_SMALL: u32 = 2048;
/// A conversion takes several passes rather than more memory than this, or than the buffers had.
const LARGE: u32 = 32 * 1024;
/// `wgmma` and the copy engine swizzle by address, in a pattern that repeats at this many bytes.
const SWIZZLE_PERIOD: u32 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    Small,
    Buffers,
    Large,
    OverBuffers,
}

/// An array to place: a name for it, its element type and its bytes.
pub type Request = (String, String, u32);

/// What is known of the loop that is being written.
#[derive(Default)]
struct Repetition {
    /// The barriers that every iteration passes.
    barriers: u32,
    /// The `if`s that are open in it.
    branches: u32,
    /// Barriers before small exchanges, which any other barrier in the loop makes needless.
    precautions: Vec<Mark>,
}

#[derive(Default)]
pub struct SharedMemory {
    /// Each array's name, element type, area and offset there.
    arrays: Vec<(String, String, Area, u32)>,
    /// The bytes of each area.
    sizes: [u32; 4],
    /// Of each array that is not small.
    alignment: u32,
    buffers_released: bool,
    /// Whether some thread may still be reading the large area.
    is_busy: bool,
    loops: Vec<Repetition>,
}

impl SharedMemory {
    pub fn new(scheduled: &Scheduled) -> Self {
        let dots = scheduled.kernel.dots();
        let is_swizzled_by_address = !scheduled.gpu.tma.is_empty()
            || dots.iter().any(|(dot, _)| matches!(scheduled.warpgroup_dot(dot), Some(Ok(_))));
        let alignment = if is_swizzled_by_address { SWIZZLE_PERIOD } else { CHUNK as u32 };
        Self { alignment, ..Self::default() }
    }

    pub fn release_buffers(&mut self) {
        self.buffers_released = true;
        self.is_busy = true;
    }

    fn size(&self, area: Area) -> u32 {
        self.sizes[area as usize]
    }

    fn start(&self, area: Area) -> u32 {
        let after_small = self.size(Area::Small).next_multiple_of(self.alignment);
        match area {
            Area::Small => 0,
            Area::Buffers | Area::OverBuffers => after_small,
            Area::Large => after_small + self.size(Area::Buffers),
        }
    }
}

impl Emitter<'_> {
    /// Places arrays one after another in `area`, and gives their names.
    pub fn allocate(&mut self, area: Area, requests: Vec<Request>) -> Vec<String> {
        let is_reused = matches!(area, Area::Large | Area::OverBuffers);
        let mut end = if is_reused { 0 } else { self.memory.size(area) };
        let alignment = if area == Area::Small { CHUNK as u32 } else { self.memory.alignment };
        let mut names = Vec::new();
        for (wanted, ty, bytes) in requests {
            let name = self.names.fresh(&wanted);
            self.memory.arrays.push((name.clone(), ty, area, end));
            end = end.saturating_add(bytes.next_multiple_of(alignment));
            names.push(name);
        }
        self.memory.sizes[area as usize] = end.max(self.memory.size(area));
        names
    }

    /// Makes room for an exchange, which may be written at once.
    pub fn begin_exchange(&mut self, requests: Vec<Request>) -> Vec<String> {
        let bytes = requests.iter().map(|(.., bytes)| *bytes).fold(0, u32::saturating_add);
        if bytes <= SMALL && self.memory.size(Area::Small) + bytes <= ALL_SMALL {
            let barrier = self.synchronization();
            if let Some(innermost) = self.memory.loops.last_mut() {
                innermost.precautions.push(self.code.statement(barrier));
            }
            return self.allocate(Area::Small, requests);
        }
        self.begin_large_exchange(requests)
    }

    /// The same in the area that is aligned for `wgmma`.
    pub fn begin_large_exchange(&mut self, requests: Vec<Request>) -> Vec<String> {
        if self.memory.is_busy {
            self.barrier();
        }
        self.memory.is_busy = true;
        let area = if self.memory.buffers_released { Area::OverBuffers } else { Area::Large };
        self.allocate(area, requests)
    }

    /// Waits until an exchange is written, before it is read.
    pub fn publish(&mut self) {
        let is_busy = self.memory.is_busy;
        self.barrier();
        self.memory.is_busy = is_busy;
    }

    /// The statement at which all threads that compute meet.
    pub fn synchronization(&self) -> String {
        match self.facts.producer.is_some() || self.facts.is_in_graph {
            true => format!("tw::sync_first<{}>();", self.facts.threads),
            false => "__syncthreads();".to_owned(),
        }
    }

    pub fn barrier(&mut self) {
        self.tally.add(super::tally::Note::Barrier);
        self.code.statement(self.synchronization());
        self.memory.is_busy = false;
        if let Some(innermost) = self.memory.loops.last_mut().filter(|it| it.branches == 0) {
            innermost.barriers += 1;
        }
    }

    /// The bytes that one pass of a conversion may use.
    pub fn conversion_room(&self) -> u32 {
        let capacity = self.facts.scheduled.target.scratchpad().1 as u32;
        let buffers = self.memory.size(Area::Buffers);
        if self.memory.buffers_released {
            return buffers.max(LARGE);
        }
        capacity.saturating_sub(buffers + ALL_SMALL).clamp(SMALL, LARGE) / SMALL * SMALL
    }

    /// Writes a loop whose body `write` fills.
    pub fn repeated<T>(&mut self, header: &str, write: impl FnOnce(&mut Self) -> T) -> T {
        self.code.open(header);
        self.memory.loops.push(Repetition::default());
        let was_busy = std::mem::replace(&mut self.memory.is_busy, true);
        let result = self.scoped(write);
        let finished = self.memory.loops.pop().unwrap_or_default();
        if finished.barriers >= 2 {
            finished.precautions.into_iter().for_each(|mark| self.code.text_at(mark).clear());
        }
        self.memory.is_busy |= was_busy;
        self.code.close();
        result
    }

    /// Writes statements that may not run.
    pub fn conditionally<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let was_busy = self.memory.is_busy;
        self.memory.loops.last_mut().into_iter().for_each(|it| it.branches += 1);
        let result = self.scoped(write);
        self.memory.loops.last_mut().into_iter().for_each(|it| it.branches -= 1);
        self.memory.is_busy |= was_busy;
        result
    }

    /// Declares each array, and gives the bytes that they all span.
    pub(super) fn place_shared_memory(&mut self) -> Result<u32, Diagnostic> {
        let (memory, scheduled) = (&self.memory, self.facts.scheduled);
        let end = |area| u64::from(memory.start(area)) + u64::from(memory.size(area));
        let (needed, capacity) =
            (end(Area::Large).max(end(Area::OverBuffers)), scheduled.target.scratchpad().1);
        if needed > capacity {
            let message = format!(
                "this schedule needs {} of shared memory, but a block on {} has {}",
                words::bytes(needed),
                scheduled.target.family(),
                words::bytes(capacity),
            );
            let staged = u64::from(memory.size(Area::Buffers));
            let note = format!(
                "{} for staged tiles + {} through which threads exchange values",
                words::bytes(staged),
                words::bytes(needed - staged),
            );
            return Err(Diagnostic::new(
                scheduled.blame_sizes(&scheduled.kernel.live_axes()),
                message,
            )
            .note(note)
            .help("choose smaller tiles, or fewer stages"));
        }
        for (name, ty, area, offset) in &memory.arrays {
            let start = format!("({ty}*)(shared + {})", memory.start(*area) + offset);
            self.preamble.constant(&format!("{ty}*"), name, start);
        }
        Ok(needed as u32)
    }
}
