//! A PTX emulator that finds races.
//!
//! **Unstable:** this crate is internal to `tilewright`, and may change in any release.
//!
//! It runs the PTX that NVRTC, Triton or any other compiler makes, on the CPU, and is stricter
//! than a GPU: the first race, missing wait, stray access or divergent barrier stops the kernel
//! with a [`Hazard`]. A launch that ends well returns its [`Counters`].
//!
//! ```
//! use tilewright_emulator::{Device, Launch, Module};
//!
//! let module = Module::parse(
//!     ".version 8.0
//!      .target sm_80
//!      .address_size 64
//!      .entry squares(.param .u64 out) {
//!          .reg .b32 %r<2>;
//!          .reg .b64 %rd<2>;
//!          ld.param.u64 %rd0, [out];
//!          mov.u32 %r0, %tid.x;
//!          mul.lo.u32 %r1, %r0, %r0;
//!          mad.wide.u32 %rd1, %r0, 1, %rd0;
//!          st.global.u8 [%rd1], %r1;
//!          ret;
//!      }",
//! )?;
//! let mut device = Device::new();
//! let out = device.alloc(4)?;
//! let params = module.kernel("squares")?.pack(&[out.to_le_bytes()])?;
//! let counters = device.launch(&module, "squares", &Launch::new([1, 1, 1], [4, 1, 1]), &params)?;
//!
//! let mut squares = [0; 4];
//! device.read(out, &mut squares)?;
//! assert_eq!(squares, [0, 1, 4, 9]);
//! assert_eq!(counters.instructions, 6);
//! # Ok::<(), tilewright_emulator::Error>(())
//! ```
//!
//! The `case` feature adds the module of that name, which runs a kernel described by a folder of
//! files. The `serde` feature makes reports serialisable.

#![forbid(unsafe_code)]

#[cfg(feature = "case")]
pub mod case;
mod counters;
mod decode;
mod device;
mod error;
mod exec;
mod hazard;
mod kernel;
mod launch;
mod memory;
mod module;
mod number;
mod program;
mod ptx;
mod race;
mod tensor_map;
mod types;

pub use counters::{Counters, InstructionKind, LineCounters, Traffic};
pub use device::Device;
pub use error::{Error, ParseError};
pub use hazard::{Address, Hazard, HazardKind, Location, Site, SourceLine};
pub use kernel::{Kernel, Parameter};
pub use launch::Launch;
pub use module::Module;
pub use tensor_map::{Swizzle, TensorMap, TensorType};
pub use types::Space;
