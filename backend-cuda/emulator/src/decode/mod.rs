//! Turns a kernel's syntax tree, and the functions it calls, into a `Program`.
//!
//! Every modifier must be consumed by the instruction's decoder, so a form that the emulator does
//! not know is an error and never runs as a near relation. To add an instruction, name it in
//! `dispatch.rs`, decode it in the file of its family, and add a row to that family's table in
//! `tests/suite`.

mod asynchronous;
mod control;
mod convert;
mod data;
mod dispatch;
mod float;
mod flow;
mod integer;
mod matrix;
mod memory;
mod movement;
mod operands;
mod symbols;
mod target;

pub(crate) use data::Data;
pub(crate) use dispatch::kernel;
pub(crate) use memory::combiner;

/// A failure is a message, to which the line is added later.
type Decoded<T> = Result<T, String>;
