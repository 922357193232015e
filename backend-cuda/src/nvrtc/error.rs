//! The ways in which finding or running NVRTC can fail. Each message says what to do next.

use std::fmt;

use super::search::PATH_VARIABLE;

/// Why CUDA C++ could not be compiled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NvrtcError {
    /// No version could be loaded.
    NotFound {
        /// Each place that was tried, with what went wrong there.
        tried: Vec<String>,
    },
    /// No loaded version knows the architecture.
    Unsupported {
        /// As in `sm_61`.
        architecture: u32,
        /// The loaded versions, with the architectures that each covers.
        found: String,
    },
    /// Some version knows the architecture, but none should compile code that is shipped.
    Unsuitable {
        /// What is needed, and why.
        wanted: &'static str,
        /// The newest loaded version.
        found: String,
    },
    /// The compiler refused the source or the options.
    Failed {
        /// The program's name.
        name: String,
        /// NVRTC's name for the failure.
        status: String,
        /// Its messages.
        log: String,
    },
}

impl fmt::Display for NvrtcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound { tried } => write!(
                f,
                "NVIDIA's run-time compiler (NVRTC) was not found; run `cargo tilewright setup`, \
                 or set {PATH_VARIABLE} to the library or its folder\n{}",
                tried.join("\n")
            ),
            Self::Unsupported { architecture, found } => write!(
                f,
                "no installed NVRTC compiles for sm_{architecture} (found {found}); `cargo \
                 tilewright setup` installs NVRTC 13, and NVRTC 12 for cards before sm_75"
            ),
            Self::Unsuitable { wanted, found } => write!(
                f,
                "{wanted}; found {found}, and `cargo tilewright setup` installs what is needed"
            ),
            Self::Failed { name, status, log } => {
                write!(f, "NVRTC could not compile `{name}`: {status}\n{log}")
            }
        }
    }
}

impl std::error::Error for NvrtcError {}
