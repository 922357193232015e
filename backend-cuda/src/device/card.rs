//! Describes a card as its driver reports it, and picks the target and the compiler that suit it.

use tilewright_ir::{Gpu, Target};

use super::{DeviceError, Result};
use crate::nvrtc::Nvrtc;

/// The one architecture that has `wgmma`.
const HOPPER: u32 = 90;

/// A GPU, as its driver describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Card {
    /// Such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// The compute capability, such as 80 for `sm_80`.
    pub architecture: u32,
    /// Streaming multiprocessors.
    pub multiprocessors: u32,
    /// Bytes of shared memory that one block may opt in to.
    pub shared_per_block: u64,
    /// Bytes of memory.
    pub memory: u64,
    /// The newest CUDA that the driver supports, as major and minor; `None` if there is no driver.
    pub driver_version: Option<(u32, u32)>,
}

impl Card {
    /// Of the built-in targets whose code it can run, the one with most shared memory, then the
    /// newest. For an architecture that is built in, that is its own.
    pub(super) fn target(&self) -> Result<Target> {
        let runs = |gpu: &Gpu| {
            self.runs(gpu.architecture) && gpu.shared_per_block <= self.shared_per_block
        };
        let suited = Target::ALL.iter().filter_map(|&it| Some((it, it.gpu().filter(runs)?)));
        let best = suited.max_by_key(|(_, gpu)| (gpu.shared_per_block, gpu.architecture));
        best.map(|(target, _)| target).ok_or_else(|| {
            let Self { name, architecture, .. } = self;
            DeviceError::Unusable(format!(
                "{name} is sm_{architecture}, and the oldest supported GPU is {}; use a newer \
                 card, or `Cpu`",
                Target::GTX_1080
            ))
        })
    }

    /// Whether it has every instruction of `architecture`. Some of Hopper's are gone after it.
    pub(super) fn runs(&self, architecture: u32) -> bool {
        architecture == self.architecture
            || architecture < self.architecture && architecture != HOPPER
    }

    /// The newest NVRTC that knows the card, and whose code its driver loads.
    pub(super) fn compiler(&self) -> Result<&'static Nvrtc> {
        let best = Nvrtc::for_architecture(self.architecture)?;
        let Some((major, minor)) = self.driver_version else { return Ok(best) };
        Nvrtc::for_driver(self.architecture, major).ok_or_else(|| {
            DeviceError::Unusable(format!(
                "the NVIDIA driver supports CUDA {major}.{minor}, and cannot load code from \
                 {best}; update the driver, or run `cargo tilewright setup` for NVRTC 12"
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target_of(architecture: u32, shared_kib: u64) -> Result<Target> {
        let card = Card {
            name: "A card".to_owned(),
            architecture,
            multiprocessors: 1,
            shared_per_block: shared_kib << 10,
            memory: 1 << 30,
            driver_version: None,
        };
        card.target()
    }

    #[test]
    fn a_built_in_architecture_gets_its_own_target() {
        for (target, gpu) in Target::ALL.iter().filter_map(|it| Some((*it, it.gpu()?))) {
            assert_eq!(target_of(gpu.architecture, gpu.shared_per_block >> 10), Ok(target));
        }
    }

    #[test]
    fn another_architecture_gets_a_target_that_it_can_run() {
        assert_eq!(target_of(70, 96), Ok(Target::GTX_1080));
        assert_eq!(target_of(87, 163), Ok(Target::A100));
        assert_eq!(target_of(100, 227), Ok(Target::A100));
        assert_eq!(target_of(121, 99), Ok(Target::RTX_5090));
        assert!(target_of(52, 48).unwrap_err().to_string().contains("sm_52"));
    }
}
