//! Chooses among the installed versions of NVRTC, for a driver or for code that is shipped.
//!
//! NVIDIA's notes to CUDA 13.3 list two ways in which earlier versions assemble wrong code. One is a
//! race on the register operands of a `wgmma` that is left in flight, which the emitter never does.
//! The other, since 12.8, leaves stale registers after nested divergent branches, which it does write.

use std::ops::Range;

use super::{Nvrtc, NvrtcError};

const FAULTY: Range<(u32, u32)> = (12, 8)..(13, 3);
/// NVRTC 13 knows no earlier architecture.
const OLDEST_IN_13: u32 = 75;

impl Nvrtc {
    /// Whether NVIDIA's notes say that it can assemble wrong code.
    pub fn has_known_faults(&self) -> bool {
        FAULTY.contains(&self.version)
    }

    /// The newest for `architecture` whose cubins a driver for CUDA `major` loads. A driver loads none
    /// from a later major version.
    pub fn for_driver(architecture: u32, major: u32) -> Option<&'static Self> {
        Self::all().ok()?.iter().find(|it| it.supports(architecture) && it.version.0 <= major)
    }

    /// The one for code that runs on other machines, which cannot choose again. It is 13.3 or later,
    /// unless the architecture or the wish to run on `older_drivers` rules that out.
    pub fn for_shipping(
        architecture: u32,
        older_drivers: bool,
    ) -> Result<&'static Self, NvrtcError> {
        let best = Self::for_architecture(architecture)?;
        let unsuitable = |wanted| NvrtcError::Unsuitable { wanted, found: best.to_string() };
        if older_drivers {
            Self::for_driver(architecture, 12)
                .ok_or_else(|| unsuitable("drivers for CUDA 12 load only the code of NVRTC 12"))
        } else if best.version < FAULTY.end && architecture >= OLDEST_IN_13 {
            Err(unsuitable(
                "NVRTC before 13.3 can assemble wrong code, so it is used only for older drivers \
                 (`Build::older_drivers`, or `--older-drivers`)",
            ))
        } else {
            Ok(best)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shipped_code_is_from_a_fixed_version_wherever_one_serves() {
        let version = |architecture, older_drivers| {
            Nvrtc::for_shipping(architecture, older_drivers).unwrap().version()
        };
        assert!([75, 80, 90, 120].iter().all(|&it| version(it, false) >= FAULTY.end));
        assert_eq!([version(61, false).0, version(80, true).0], [12, 12]);
    }
}
