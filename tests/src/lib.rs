//! Cases that any device must pass, and what they are written with.
//!
//! A [`Case`] launches kernels on a [`Runner`] and checks the outputs. `tests/cases.rs` runs every
//! one of [`cases`] on every one of [`runners`]; a program can do the same on a real GPU.

#![forbid(unsafe_code)]

mod cases;
mod data;
mod gpus;
mod operand;
mod runner;
mod sample;

pub use cases::{Case, cases};
pub use gpus::made_up_gpus;
pub use runner::{Runner, runners};

/// Whether a case passed, and if not, why.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
