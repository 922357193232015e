//! Everything in this crate that can fail returns the `Error` that is defined here.

use std::fmt;

/// Why a launch, an allocation or a copy failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The kernel does not accept these arguments. No output was touched.
    #[non_exhaustive]
    Arguments {
        /// The kernel's name.
        kernel: String,
        /// The argument or extent at fault, with the values.
        message: String,
    },
    /// No schedule fits the device, not even the default. No output was touched.
    #[non_exhaustive]
    NoSchedule {
        /// The kernel's name.
        kernel: String,
        /// What does not fit, with a fix.
        message: String,
    },
    /// A device that checks as it computes stopped the kernel. Outputs may be partly written.
    #[non_exhaustive]
    Fault {
        /// The kernel's name.
        kernel: String,
        /// The Rust source at fault, as `file:line`.
        location: String,
        /// What went wrong there.
        message: String,
    },
    /// A device has no room for a tensor, or for the working memory of a launch. On `Sim` and in a
    /// graph, outputs may then be partly written.
    #[non_exhaustive]
    OutOfMemory {
        /// What was needed, and where.
        message: String,
    },
    /// A GPU, its driver or its compiler is missing, does not suit the others, or has failed.
    #[non_exhaustive]
    Device {
        /// The cause, and what to do.
        message: String,
    },
    /// A view or a graph was asked for what it cannot give. Nothing has changed.
    #[non_exhaustive]
    Usage {
        /// What was asked, and what is wrong with it.
        message: String,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arguments { kernel, message } | Self::NoSchedule { kernel, message } => {
                write!(f, "cannot launch `{kernel}`: {message}")
            }
            Self::Fault { kernel, location, message } => {
                write!(f, "`{kernel}` failed at {location}: {message}")
            }
            Self::OutOfMemory { message } => write!(f, "out of memory: {message}"),
            Self::Device { message } | Self::Usage { message } => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}
