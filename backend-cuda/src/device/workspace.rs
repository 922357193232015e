//! The workspace of kernels whose sums are split among blocks.
//!
//! A stream runs one launch at a time, so its launches share one. It only grows, and a kernel leaves
//! its counters at zero, so a launch usually queues nothing for it. On a borrowed stream each launch
//! has its own instead, since a CUDA graph may capture it and run it at any later time.

use tilewright_ir::{Extended, Launch};
use tilewright_schedule::Scheduled;

use super::{DeviceError, Result, Stream, lock};

/// What a stream keeps. These are no `Buffer`s, each of which would keep the stream alive.
#[derive(Default)]
pub(super) struct Kept {
    counters: Allocation,
    partials: Allocation,
}

#[derive(Default)]
struct Allocation {
    address: u64,
    bytes: usize,
}

impl Stream {
    /// Calls `queue` with `launch`, after adding the workspace that `scheduled` needs, if any.
    pub(super) fn with_workspace(
        &self,
        scheduled: &Scheduled,
        launch: &Launch<'_>,
        queue: impl FnOnce(&Launch<'_>) -> Result,
    ) -> Result {
        let Some(workspace) = scheduled.kernel.workspace() else { return queue(launch) };
        let extended = workspace.extend(launch).ok_or_else(|| {
            DeviceError::OutOfMemory("no GPU has room for the workspace of this launch".to_owned())
        })?;
        if self.owner().is_some() {
            return self.with_own_workspace(extended, queue);
        }
        let mut kept = lock(&self.workspace);
        let outcome = kept.grow(self, extended.counter_bytes, extended.partial_bytes);
        let outcome =
            outcome.and_then(|()| extended.at(kept.counters.address, kept.partials.address, queue));
        if outcome.is_err() {
            // A kernel that was stopped may have left counts behind.
            kept.release(self);
        }
        outcome
    }

    fn with_own_workspace(
        &self,
        extended: Extended<'_>,
        queue: impl FnOnce(&Launch<'_>) -> Result,
    ) -> Result {
        let (driver, counter_bytes) = (&self.gpu().driver, extended.counter_bytes);
        if counter_bytes == 0 {
            return extended.at(0, 0, queue);
        }
        let bytes = counter_bytes.saturating_add(extended.partial_bytes);
        // SAFETY: the stream is live, and the bytes are freed after the work that uses them.
        unsafe {
            let start = driver.allocate_in_order(self.id, bytes)?;
            let zeroed = driver.zero(self.id, start, counter_bytes);
            let outcome =
                zeroed.and_then(|()| extended.at(start, start + counter_bytes as u64, queue));
            driver.free_in_order(self.id, start);
            outcome
        }
    }
}

impl Kept {
    fn grow(&mut self, stream: &Stream, counter_bytes: usize, partial_bytes: usize) -> Result {
        if self.counters.grow(stream, counter_bytes)? {
            // SAFETY: the stream is live, and these bytes have just been allocated.
            unsafe { stream.gpu().driver.zero(stream.id, self.counters.address, counter_bytes) }?;
        }
        self.partials.grow(stream, partial_bytes).map(drop)
    }

    pub fn release(&mut self, stream: &Stream) {
        self.counters.release(stream);
        self.partials.release(stream);
    }
}

impl Allocation {
    /// Whether it had to be replaced in order to have `bytes`.
    fn grow(&mut self, stream: &Stream, bytes: usize) -> Result<bool> {
        if bytes <= self.bytes {
            return Ok(false);
        }
        self.release(stream);
        *self = Self { address: stream.gpu().driver.allocate(bytes)?, bytes };
        Ok(true)
    }

    fn release(&mut self, stream: &Stream) {
        let Self { address, bytes } = std::mem::take(self);
        if bytes > 0 {
            // A stream that has failed runs nothing more, and its next call reports the failure.
            drop(stream.synchronize());
            // SAFETY: only this stream uses the allocation, and nothing is still queued on it.
            unsafe { stream.gpu().driver.free(address) };
        }
    }
}
