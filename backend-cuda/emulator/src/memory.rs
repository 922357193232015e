//! The emulator's memory remembers which of its bytes were written. This defines such bytes, and
//! the address space that holds them.

use std::ops::Range;

use crate::error::Error;
use crate::hazard::Address;
use crate::types::Space;

/// Each allocation has 2^36 addresses to itself and lies in their upper half, so an address that
/// strays either way still names its allocation, and never reaches another.
const REGION_BITS: u32 = 36;
const REGION_START: u64 = 1 << (REGION_BITS - 1);

/// Generic addresses of the other spaces lie in the region of no allocation.
pub(crate) const SHARED_WINDOW: u64 = 1 << 32;
pub(crate) const LOCAL_WINDOW: u64 = 2 << 32;
pub(crate) const PARAM_WINDOW: u64 = 3 << 32;
/// The addresses of device functions.
pub(crate) const CODE_WINDOW: u64 = 4 << 32;

/// A block's first shared address, as on sm_90. It leaves null out of bounds.
pub(crate) const SHARED_START: u64 = 1024;

/// The most local memory that a thread may have.
pub(crate) const MAX_LOCAL_BYTES: u64 = 512 * 1024;

/// What the host reads where nothing was written: a NaN in every float format.
const UNWRITTEN: u8 = 0xff;

/// One contiguous memory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Region {
    Shared,
    Local,
    Param,
    Global(usize),
}

impl Region {
    #[inline]
    pub fn of(generic: u64) -> Region {
        match generic & !0xffff_ffff {
            SHARED_WINDOW => Region::Shared,
            LOCAL_WINDOW => Region::Local,
            PARAM_WINDOW => Region::Param,
            _ => Region::Global((generic >> REGION_BITS) as usize),
        }
    }

    /// The generic address of its first byte.
    #[inline]
    pub fn start(self) -> u64 {
        match self {
            Region::Shared => SHARED_WINDOW + SHARED_START,
            Region::Local => LOCAL_WINDOW,
            Region::Param => PARAM_WINDOW,
            Region::Global(index) => (index as u64) << REGION_BITS | REGION_START,
        }
    }

    pub fn space(self) -> Space {
        match self {
            Region::Shared => Space::Shared,
            Region::Local => Space::Local,
            Region::Param => Space::Param,
            Region::Global(_) => Space::Global,
        }
    }
}

/// A generic address as the kernel sees it.
pub(crate) fn reported(generic: u64) -> Address {
    match Region::of(generic) {
        Region::Global(_) => Address { space: Space::Global, address: generic },
        window => Address { space: window.space(), address: generic & 0xffff_ffff },
    }
}

#[derive(Default)]
pub(crate) struct Buffer {
    pub bytes: Vec<u8>,
    /// One bit for each byte.
    written: Vec<u64>,
    pub read_only: bool,
}

/// The words of a bitmap that a range touches, each with its bits in the range.
#[inline]
fn words(Range { mut start, end }: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    std::iter::from_fn(move || {
        let count = end.checked_sub(start).filter(|&left| left > 0)?.min(64 - start % 64);
        let word = (start / 64, u64::MAX >> (64 - count) << (start % 64));
        start += count;
        Some(word)
    })
}

impl Buffer {
    /// The host gives zeroed pages lazily, so a large buffer costs only what is touched.
    pub fn new(length: usize) -> Buffer {
        Buffer { bytes: vec![0; length], written: vec![0; length.div_ceil(64)], read_only: false }
    }

    pub fn constant(bytes: &[u8]) -> Buffer {
        let written = vec![u64::MAX; bytes.len().div_ceil(64)];
        Buffer { bytes: bytes.to_vec(), written, read_only: true }
    }

    /// Bytes that are added count as unwritten.
    pub fn resize(&mut self, length: usize) {
        for (word, bits) in words(length..self.bytes.len()) {
            self.written[word] &= !bits;
        }
        self.bytes.resize(length, 0);
        self.written.resize(length.div_ceil(64), 0);
    }

    #[inline]
    pub fn range(&self, offset: u64, size: u64) -> Option<Range<usize>> {
        let end = offset.checked_add(size).filter(|&end| end <= self.bytes.len() as u64)?;
        Some(offset as usize..end as usize)
    }

    #[inline]
    pub fn mark_written(&mut self, range: Range<usize>) {
        words(range).for_each(|(word, bits)| self.written[word] |= bits);
    }

    #[inline]
    pub fn first_unwritten(&self, range: Range<usize>) -> Option<usize> {
        words(range).find_map(|(word, bits)| {
            let missing = bits & !self.written[word];
            (missing != 0).then(|| word * 64 + missing.trailing_zeros() as usize)
        })
    }

    pub fn any_written(&self, range: Range<usize>) -> bool {
        words(range).any(|(word, bits)| self.written[word] & bits != 0)
    }

    /// Copies bytes out, with a recognisable value for those that were never written.
    pub fn read(&self, range: Range<usize>, into: &mut [u8]) {
        into.copy_from_slice(&self.bytes[range.clone()]);
        for (word, bits) in words(range.clone()) {
            let mut missing = bits & !self.written[word];
            while missing != 0 {
                into[word * 64 + missing.trailing_zeros() as usize - range.start] = UNWRITTEN;
                missing &= missing - 1;
            }
        }
    }
}

/// The device's allocations. Addresses are never reused, so a use after free is always caught.
pub(crate) struct GlobalMemory {
    allocations: Vec<Option<Box<Buffer>>>,
    pub available: u64,
}

impl GlobalMemory {
    pub fn new(capacity: u64) -> GlobalMemory {
        // The first region holds null and the windows.
        GlobalMemory { allocations: vec![None], available: capacity }
    }

    pub fn alloc(&mut self, requested: u64) -> Result<u64, Error> {
        // Asking first turns the host's refusal into an error, where `vec!` would abort.
        let host_has_room = || Vec::<u8>::new().try_reserve_exact(requested as usize).is_ok();
        if requested > self.available.min(REGION_START) || !host_has_room() {
            return Err(Error::OutOfMemory { requested, available: self.available });
        }
        self.available -= requested;
        self.allocations.push(Some(Box::new(Buffer::new(requested as usize))));
        Ok(Region::Global(self.allocations.len() - 1).start())
    }

    pub fn free(&mut self, address: u64) -> Result<(), Error> {
        let index = (address >> REGION_BITS) as usize;
        let is_start = address == Region::Global(index).start();
        let entry = self.allocations.get_mut(index).filter(|_| is_start);
        let buffer = entry.and_then(Option::take).ok_or_else(|| {
            Error::Invalid(format!("{address:#x} is not the start of a live allocation"))
        })?;
        self.available += buffer.bytes.len() as u64;
        Ok(())
    }

    #[inline]
    pub fn allocation(&mut self, index: usize) -> Option<&mut Buffer> {
        self.allocations.get_mut(index)?.as_deref_mut()
    }

    /// The allocation that holds `size` bytes at `address`, and where in it they are.
    pub fn locate(&self, address: u64, size: u64) -> Result<(&Buffer, Range<usize>), Error> {
        let index = (address >> REGION_BITS) as usize;
        let offset = address.wrapping_sub(Region::Global(index).start());
        let buffer = self.allocations.get(index).and_then(Option::as_deref);
        let found = buffer.and_then(|buffer| Some((buffer, buffer.range(offset, size)?)));
        found.ok_or_else(|| outside(address, size))
    }

    pub fn locate_mut(
        &mut self,
        address: u64,
        size: u64,
    ) -> Result<(&mut Buffer, Range<usize>), Error> {
        let (_, range) = self.locate(address, size)?;
        let buffer = self.allocation((address >> REGION_BITS) as usize);
        Ok((buffer.ok_or_else(|| outside(address, size))?, range))
    }
}

fn outside(address: u64, size: u64) -> Error {
    Error::Invalid(format!("the {size} bytes at {address:#x} are not inside one live allocation"))
}
