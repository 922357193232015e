//! Runs a decoded kernel.
//!
//! The state is in `grid`, `block` and `warp`. The `scheduler` gives turns to blocks and their
//! warps, and a [`Machine`] runs one warp's turn. The other files each give the machine one family
//! of instructions, and all of them reach memory through `access`.

mod access;
mod barrier;
mod block;
mod call;
mod collective;
mod copy;
mod grid;
mod idle_reads;
mod load_store;
mod machine;
mod mbarrier;
mod mma;
mod printf;
mod scheduler;
mod warp;
mod wgmma;

pub(crate) use grid::{Grid, Variables};
use machine::{Flow, Machine};

use crate::error::Run;
