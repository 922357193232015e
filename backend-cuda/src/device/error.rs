//! The ways in which opening a GPU, or running a kernel on it, can fail.

use std::fmt;

use tilewright_emulator::Location;

use crate::nvrtc::NvrtcError;

/// Why a GPU could not be opened, or could not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceError {
    /// The driver, the card or NVRTC is missing, unsuitable or has failed.
    Unusable(String),
    /// What did not fit, and where.
    OutOfMemory(String),
    /// The emulator stopped the kernel.
    Stopped {
        /// The instruction, with its line of Rust.
        at: Box<Location>,
        /// The hazard, or the budget that ran out.
        message: String,
    },
}

impl fmt::Display for DeviceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unusable(message) | Self::OutOfMemory(message) | Self::Stopped { message, .. }) =
            self;
        f.write_str(message)
    }
}

impl std::error::Error for DeviceError {}

impl From<NvrtcError> for DeviceError {
    fn from(error: NvrtcError) -> Self {
        Self::Unusable(error.to_string())
    }
}
