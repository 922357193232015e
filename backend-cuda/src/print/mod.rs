//! Spells a function of the thread IR as CUDA C++ that needs no header.
//!
//! It makes no choices: each expression, statement and instruction has one spelling. Where that is
//! long, or is PTX, it is a call to a helper, and the printer notes which helpers the text needs.

mod expr;
mod function;
mod instruction;
pub(crate) mod names;
mod prelude;
mod printer;
mod scalar;
mod syntax;

pub(crate) use function::{Lines, print};
pub(crate) use prelude::Helpers;
