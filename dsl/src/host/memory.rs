//! What all devices' memory has in common: an allocation that can be copied to and from, and a home
//! that says which devices may use it.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Error;

/// A run of bytes in a device's memory, freed when it is dropped.
pub trait Allocation: Send + Sync {
    fn address(&self) -> u64;

    /// Replaces all of its bytes.
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error>;

    /// Copies out all of its bytes, once earlier launches have finished.
    fn read(&self, bytes: &mut [u8]) -> Result<(), Error>;
}

/// The memory that a device tensor lives in. Only devices with that home may use the tensor.
#[derive(Clone, Debug)]
pub struct Home {
    pub(super) identity: u64,
    /// As messages call the device.
    pub(super) name: Cow<'static, str>,
    /// For a view of one of cudarc's buffers.
    #[cfg(feature = "cudarc")]
    pub(super) notice: Option<Notice>,
}

impl Home {
    /// The home that every [`Cpu`](crate::Cpu) shares.
    pub(super) const CPU: Self = Self::with(0, Cow::Borrowed("Cpu"));

    /// A home that is no other device's.
    pub(super) fn new(name: String) -> Self {
        static NEXT_IDENTITY: AtomicU64 = AtomicU64::new(1);
        Self::with(NEXT_IDENTITY.fetch_add(1, Ordering::Relaxed), name.into())
    }

    const fn with(identity: u64, name: Cow<'static, str>) -> Self {
        Self {
            identity,
            name,
            #[cfg(feature = "cudarc")]
            notice: None,
        }
    }
}

impl PartialEq for Home {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

/// How cudarc must learn of a launch on one of its buffers.
#[cfg(feature = "cudarc")]
#[derive(Clone, Copy, Debug)]
pub(super) enum Notice {
    /// By this `CUevent`, which lives as long as the buffer.
    Record(usize),
    /// The launch must have ended.
    Wait,
}
