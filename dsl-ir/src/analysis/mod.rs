//! The analyses that steps, defaults, backends and the cost model share, one to a file.
//!
//! Most are methods of [`Kernel`](crate::Kernel). One that is about a single value, axis or buffer
//! looks only at the nodes nearby. One that needs a walk of the kernel answers for all of it at once,
//! so call that outside any loop over nodes.

mod buffers;
mod code_size;
mod dots;
mod effects;
mod indices;
mod lifetimes;
mod nesting;
mod producer;
mod ranges;
mod sources;
mod spans;

pub use indices::Slope;
pub use lifetimes::Lifetimes;
pub use nesting::Nesting;
pub use ranges::{Interval, Ranges};
