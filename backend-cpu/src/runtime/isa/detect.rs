//! Chooses an instruction set at run time.

use super::InstructionSet;
#[cfg(target_arch = "x86_64")]
use super::{Avx2, Avx512};

impl InstructionSet {
    /// The highest level that this processor has.
    pub fn best() -> Self {
        #[cfg(target_arch = "x86_64")]
        if Avx2::detect().is_some() {
            return if Avx512::detect().is_some() { Self::Avx512 } else { Self::Avx2 };
        }
        Self::Portable
    }
}

/// Calls `$body` with `$isa` bound to the best instruction set that is present, up to `$level`.
macro_rules! with_isa {
    ($level:expr, |$isa:ident| $body:expr) => {
        'chosen: {
            #[cfg(target_arch = "x86_64")]
            {
                use $crate::runtime::isa::{Avx2, Avx512};
                if let (InstructionSet::Avx512, Some($isa)) = ($level, Avx512::detect()) {
                    break 'chosen $isa.enter(
                        #[inline(always)]
                        || $body,
                    );
                }
                if let (true, Some($isa)) = ($level >= InstructionSet::Avx2, Avx2::detect()) {
                    break 'chosen $isa.enter(
                        #[inline(always)]
                        || $body,
                    );
                }
            }
            let (_, $isa) = ($level, $crate::runtime::isa::Portable);
            break 'chosen $isa.enter(
                #[inline(always)]
                || $body,
            );
        }
    };
}
pub(crate) use with_isa;
