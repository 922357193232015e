//! Owns an allocation in a GPU's memory, and copies to and from it in order with the launches that
//! use it.

use std::sync::Arc;

use super::{Result, Stream};

/// Bytes in a GPU's memory. Dropping it waits for the launches that use it.
pub struct Buffer {
    /// Copies go through the stream that made it.
    stream: Arc<Stream>,
    /// 0 if it has no bytes, since the driver refuses to allocate none.
    address: u64,
    len: usize,
}

impl Buffer {
    fn unwritten(stream: &Arc<Stream>, len: usize) -> Result<Self> {
        let (gpu, mut address) = (stream.gpu(), 0);
        if len > 0 {
            address = gpu.driver.allocate(len)?;
            gpu.ordering.add(address, len as u64, stream.as_user());
        }
        Ok(Self { stream: Arc::clone(stream), address, len })
    }

    /// `len` zeros.
    pub fn zeros(stream: &Arc<Stream>, len: usize) -> Result<Self> {
        let buffer = Self::unwritten(stream, len)?;
        if len > 0 {
            // SAFETY: the stream is live, and these bytes have just been allocated.
            unsafe { stream.gpu().driver.zero(stream.id, buffer.address, len) }?;
        }
        Ok(buffer)
    }

    /// Queues the zeroing of these addresses on `stream`.
    ///
    /// # Safety
    ///
    /// They must lie in one buffer of the stream's GPU, which is borrowed exclusively.
    pub unsafe fn zero(stream: &Arc<Stream>, bytes: std::ops::Range<u64>) -> Result {
        let (gpu, len) = (stream.gpu(), (bytes.end - bytes.start) as usize);
        stream.refuse_capture("it might outlive the tensors of this `Graph`")?;
        stream.acquire(bytes.start, true)?;
        // SAFETY: the caller's promise, and the stream is live.
        unsafe { gpu.driver.zero(stream.id, bytes.start, len) }
    }

    /// A copy of `bytes`.
    pub fn copy_of(stream: &Arc<Stream>, bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::unwritten(stream, bytes.len())?;
        buffer.write(bytes).map(|()| buffer)
    }

    /// Where it starts, in the device's memory.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Replaces its bytes.
    ///
    /// # Panics
    ///
    /// If `bytes` has another length.
    pub fn write(&mut self, bytes: &[u8]) -> Result {
        if self.prepare_copy(bytes.len(), true)? {
            // SAFETY: the stream is live, and the buffer has that many bytes.
            unsafe { self.stream.gpu().driver.write(self.stream.id, self.address, bytes) }?;
        }
        Ok(())
    }

    /// Copies out its bytes, once the launches that write it have finished.
    ///
    /// # Panics
    ///
    /// If `bytes` has another length.
    pub fn read(&self, bytes: &mut [u8]) -> Result {
        if self.prepare_copy(bytes.len(), false)? {
            // SAFETY: the stream is live, and the buffer has that many bytes.
            unsafe { self.stream.gpu().driver.read(self.stream.id, self.address, bytes) }?;
        }
        Ok(())
    }

    /// Whether there is anything to copy.
    fn prepare_copy(&self, len: usize, writes: bool) -> Result<bool> {
        assert_eq!(len, self.len, "a copy covers the whole buffer");
        self.stream.acquire(self.address, writes).map(|()| len > 0)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.len > 0 {
            let gpu = self.stream.gpu();
            for user in gpu.ordering.remove(self.address) {
                // SAFETY: `user` keeps the stream live. If that has failed it runs nothing more, and
                // its next call reports the failure.
                drop(unsafe { gpu.driver.synchronize(user.id) });
            }
            // SAFETY: it owns the allocation, and nothing that uses it is still queued.
            unsafe { gpu.driver.free(self.address) };
        }
    }
}
