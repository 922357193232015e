//! Lowers a scheduled kernel to what each thread of a GPU does. It knows GPUs only by their
//! [capabilities](tilewright_ir::Gpu), and writes no GPU language.
//!
//! **Unstable:** this crate is internal to `tilewright`, and may change in any release.
//!
//! A [`Specializer`] finds the [`Facts`] of a launch, and [`lower`] makes a function of the
//! [thread IR](ir) for them:
//!
//! 1. `specialize` reorders the axes of transposed tensors.
//! 2. `analysis` gives each tile a `layout`, which says which thread holds which element.
//! 3. `distribute` writes one thread's part of each operation.
//! 4. The `passes` rewrite that.
//!
//! A backend prints the function, the checker runs it, and the cost model takes its [`Counts`].

mod analysis;
mod assumptions;
mod counts;
mod distribute;
mod facts;
pub mod ir;
mod layout;
mod lowering;
mod passes;
mod plan;
mod print_log;
mod specialize;
mod specializer;

pub use assumptions::{Alignment, Assumptions, BoxAxis, BoxShape, Grid, Multiples, TensorMap};
pub use counts::{Action, Counts, SharedRequests, TensorRequests};
pub use facts::{Facts, LONGEST_SMALL_EXTENT, TensorFacts};
pub use lowering::{Role, Watch, lower};
pub use plan::check;
pub use print_log::{PrintFormats, Printed, PrintedValue};
pub use specializer::Specializer;
