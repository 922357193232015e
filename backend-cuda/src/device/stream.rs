//! A stream is a queue of launches and copies on one GPU. It is made here, or borrowed from another
//! library, which may be capturing a CUDA graph on it.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::driver::StreamId;
use super::ordering::User;
use super::workspace::{Queue, Workspace};
use super::{Counters, DeviceError, Gpu, Result, lock};

/// What keeps someone else's stream alive.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// Runs its work in order, and beside that of the GPU's other streams.
pub struct Stream {
    gpu: Arc<Gpu>,
    pub(super) id: StreamId,
    /// `None` for a stream that was made here.
    owner: Option<Owner>,
    counters: Mutex<Option<Counters>>,
    pub(super) workspace: Workspace,
}

impl Stream {
    /// A new stream on `gpu`.
    pub fn new(gpu: &Arc<Gpu>) -> Result<Arc<Self>> {
        Ok(Self::with(gpu, gpu.driver.create_stream()?, None))
    }

    /// Someone else's stream. Dropping it neither waits nor ends it.
    ///
    /// # Safety
    ///
    /// `handle` must be a stream of the GPU's context for as long as the result and `owner` live.
    /// `gpu` must outlive the work that is queued.
    pub unsafe fn borrowed(gpu: &Arc<Gpu>, handle: usize, owner: Owner) -> Arc<Self> {
        Self::with(gpu, StreamId(handle), Some(owner))
    }

    fn with(gpu: &Arc<Gpu>, id: StreamId, owner: Option<Owner>) -> Arc<Self> {
        let (counters, workspace) = Default::default();
        Arc::new(Self { gpu: Arc::clone(gpu), id, owner, counters, workspace })
    }

    /// The driver's name for it.
    pub fn handle(&self) -> usize {
        self.id.0
    }

    /// What it was borrowed from, if it was.
    pub fn owner(&self) -> Option<&Owner> {
        self.owner.as_ref()
    }

    /// The GPU that it is on.
    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    /// Waits for all that is queued.
    pub fn synchronize(&self) -> Result {
        // SAFETY: the stream is live.
        unsafe { self.gpu.driver.synchronize(self.id) }
    }

    /// Waits for the work on other streams that conflicts with its next use of the buffer around
    /// `address`. That use must be queued before the borrow of the buffer ends.
    pub(super) fn acquire(self: &Arc<Self>, address: u64, writes: bool) -> Result {
        self.gpu.ordering.acquire(&*self.gpu.driver, self.as_user(), address, writes)
    }

    pub(super) fn as_user(self: &Arc<Self>) -> User {
        User { id: self.id, _stream: self.clone() }
    }

    pub(super) fn queue(&self) -> Queue<'_> {
        (&*self.gpu.driver, self.id)
    }

    /// What the emulator counted in the last launch, if that ran a kernel to its end.
    pub fn counters(&self) -> Option<Counters> {
        lock(&self.counters).clone()
    }

    pub(super) fn note_counters(&self, counters: Option<Counters>) {
        *lock(&self.counters) = counters;
    }

    /// Whether its work goes into a CUDA graph. Only a borrowed stream's can.
    pub fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the stream is live.
        Ok(self.owner.is_some() && unsafe { self.gpu.driver.is_capturing(self.id) }?)
    }

    /// Refuses work for this `reason` while a CUDA graph is captured, before it spoils the graph.
    pub(super) fn refuse_capture(&self, reason: &str) -> Result {
        match self.is_capturing()? {
            true => {
                Err(DeviceError::Unusable(format!("a CUDA graph cannot capture it, as {reason}")))
            }
            false => Ok(()),
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.owner.is_some() {
            return;
        }
        // Its work must end before the GPU unloads the kernels.
        drop(self.synchronize());
        self.workspace.release(self.queue());
        // SAFETY: the stream is live, and nothing uses it after this.
        unsafe { self.gpu.driver.destroy_stream(self.id) };
    }
}
