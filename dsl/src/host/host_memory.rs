//! `Cpu` and `Sim` run on this processor, so their device memory is the ordinary memory that is
//! allocated here.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ops::Range;
use std::ptr::NonNull;

use super::memory::Allocation;
use crate::Error;

/// A cache line, so that no vector load of an aligned row is split.
const ALIGNMENT: usize = 64;

/// Streaming through small pages misses the TLB all the time. Linux may refuse, which does no harm.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: NonNull<u8>, len: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    const MADV_HUGEPAGE: std::ffi::c_int = 14;
    unsafe extern "C" {
        fn madvise(start: *mut u8, len: usize, advice: std::ffi::c_int) -> std::ffi::c_int;
    }
    let skipped = start.addr().get().wrapping_neg() % HUGE_PAGE;
    let whole = len.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: those pages lie within the allocation, and this advice changes no byte.
        unsafe { madvise(start.as_ptr().add(skipped), whole, MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: NonNull<u8>, _: usize) {}

pub(super) struct HostAllocation {
    start: NonNull<u8>,
    len: usize,
    layout: Layout,
}

// SAFETY: it owns its bytes, and they change only through `&mut` or in a launch that holds one.
unsafe impl Send for HostAllocation {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostAllocation {}

impl HostAllocation {
    pub(super) fn zeroed(len: usize) -> Option<Box<dyn Allocation>> {
        // With the allocator's own alignment, fresh pages stay untouched until they are used.
        let layout = Layout::array::<u8>(len.checked_add(ALIGNMENT)?).ok()?;
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        ask_for_huge_pages(start, len);
        Some(Box::new(Self { start, len, layout }))
    }

    /// # Safety
    ///
    /// These addresses must lie in one allocation, which is borrowed exclusively.
    pub(super) unsafe fn zero(bytes: Range<u64>) {
        let start = std::ptr::with_exposed_provenance_mut::<u8>(bytes.start as usize);
        // SAFETY: the caller's promise.
        unsafe { start.write_bytes(0, (bytes.end - bytes.start) as usize) };
    }

    /// The first of its `len` bytes.
    fn first(&self) -> *mut u8 {
        self.start.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

impl Allocation for HostAllocation {
    fn address(&self) -> u64 {
        self.first().expose_provenance() as u64
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        // SAFETY: these `len` bytes are allocated and initialised, and `self` is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.first(), self.len) }.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, bytes: &mut [u8]) -> Result<(), Error> {
        // SAFETY: these `len` bytes are allocated and initialised, and nothing writes through `&`.
        bytes.copy_from_slice(unsafe { std::slice::from_raw_parts(self.first(), self.len) });
        Ok(())
    }
}

impl Drop for HostAllocation {
    fn drop(&mut self) {
        // SAFETY: `zeroed` allocated it with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}
