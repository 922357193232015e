//! The host's side of a kernel: the devices, their memory, and the way from a call to a launch.
//!
//! The function that `#[kernel]` generates wraps each of its arguments in an `Argument`, and hands
//! them to the kernel's `Program`. That checks them in `launch`, and gives the device a `Call` to
//! run.

mod argument;
#[cfg(feature = "checker")]
mod checker;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod device;
mod device_tensor;
mod graph;
mod host_memory;
mod launch;
mod memory;
#[cfg(any(feature = "checker", feature = "cuda"))]
mod print_log;
mod program;
mod reference;
mod sim;
mod view;

pub use argument::{Argument, HasRank, Input, Output};
#[cfg(feature = "checker")]
pub use checker::Checker;
pub use cpu::Cpu;
#[cfg(feature = "cuda")]
pub use cuda::Cuda;
pub use device::Device;
pub use device_tensor::{DeviceMemory, DeviceTensor};
pub use graph::{Graph, RecordedCall, Recorder, Scalar};
pub use program::Program;
pub use sim::Sim;
pub use view::{DeviceView, DeviceViewMut};
