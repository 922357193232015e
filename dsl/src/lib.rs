//! Tile kernels, written inline in Rust and compiled for CPUs and GPUs.
//!
//! A kernel's body says what to compute, on tiles with named axes. Its `#[schedule]` attributes say
//! how, and `cargo check` refuses one that cannot work.
//!
//! ```
//! use tilewright::ndarray::prelude::*;
//! use tilewright::prelude::*;
//!
//! #[kernel]
//! #[schedule(target = cpu, tile(m = 96, n = 128, k = 256), stage(a, b), register_tile(m = 6, n = 16))]
//! fn matmul(a: &Tensor<f32, M, K>, b: &Tensor<f32, K, N>, c: &mut Tensor<f32, M, N>) {
//!     for (m, n) in blocks((tiles(M), tiles(N))) {
//!         let mut acc = full((m, n), 0.0f32);
//!         for k in tiles(K) {
//!             acc += a.load((m, k)).dot(b.load((k, n)), k);
//!         }
//!         c.store((m, n), acc);
//!     }
//! }
//!
//! let a = array![[1.0, 2.0], [3.0, 4.0]];
//! let mut c = Array::zeros((2, 2));
//! matmul(&Cpu::new(), &a, &a.t(), &mut c)?;
//! assert_eq!(c, array![[5.0, 11.0], [11.0, 25.0]]);
//!
//! matmul::reference(&a, &a, &mut c)?; // the body as written
//! assert_eq!(c, array![[7.0, 10.0], [15.0, 22.0]]);
//! println!("{}", matmul::plan(Target::CPU));
//! # Ok::<(), Error>(())
//! ```
//!
//! [`language`] has what a body is written with, and [`kernel`] the attribute's options. A kernel
//! runs on any [`Device`].
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `cuda`, on by default | `Cuda`, real and emulated. Building it needs no GPU and no toolkit. |
//! | `cudarc` | Launches on the streams and buffers of cudarc 0.19, whose own features you choose. |
//!
//! All that this documentation shows stays in later releases. What it hides does not, and neither
//! does the wording of plans, profiles and messages. Only this crate implements its traits.

// The graph's own kernel names this crate as any kernel does.
extern crate self as tilewright;

mod error;
mod host;
pub mod language;

pub use error::Error;
pub use half::{bf16, f16};
#[cfg(feature = "checker")]
pub use host::Checker;
#[cfg(feature = "cuda")]
pub use host::Cuda;
pub use host::{
    Cpu, Device, DeviceMemory, DeviceTensor, DeviceView, DeviceViewMut, Graph, HasRank, Input,
    Output, RecordedCall, Recorder, Scalar, Sim,
};
pub use language::{
    Element, Float, Integer, Number, Position, Tensor, Tile, TileAxis, blocks, full, tiles, whole,
};
pub use ndarray;
pub use tilewright_cpu::runtime::InstructionSet;
#[cfg(feature = "cuda")]
pub use tilewright_cuda::device::{
    Card, Counters, InstructionKind, LineCounters, Location, SourceLine, Traffic,
};
pub use tilewright_ir::{Target, TargetError};
pub use tilewright_macros::{kernel, schedule};
pub use tilewright_model::{GraphProfile, Profile};
pub use tilewright_schedule::Plan;

/// All that is needed to write and launch kernels. It can be imported beside ndarray's prelude.
pub mod prelude {
    #[cfg(feature = "cuda")]
    pub use crate::Cuda;
    pub use crate::language::IntegerSums as _;
    pub use crate::{
        Cpu, Device, DeviceMemory as _, DeviceTensor, DeviceView, DeviceViewMut, Element, Error,
        Float, Graph, Integer, Number, Position, Recorder, Sim, Target, Tensor, Tile, TileAxis,
        bf16, blocks, f16, full, kernel, schedule, tiles, whole,
    };
}

/// What `#[kernel]` expands to. It changes without notice.
#[doc(hidden)]
pub mod __private {
    pub use crate::host::{Argument, Program};
    pub use crate::language::heap::marked;
    pub use tilewright_cpu::runtime as cpu;
}
