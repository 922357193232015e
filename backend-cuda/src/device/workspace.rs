//! The workspace of kernels whose sums are split among blocks.
//!
//! A stream runs one launch at a time, so its launches share one. It only grows, and a kernel leaves
//! its counters at zero, so a launch usually queues nothing for it.

use tilewright_ir::{Launch, Scheduled};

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
