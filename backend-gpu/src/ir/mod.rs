//! The thread IR: what one thread of a GPU block does.
//!
//! A [`Function`] is a tree of [`Stmt`]s over typed [`Expr`]s. Every thread of a block runs the same
//! function, and only [`Builtin::Thread`] tells them apart. All choices have been made by now: which
//! thread holds which element, how wide each access is, where the barriers stand and which matrix
//! instruction runs. So a printer only spells what it finds, the checker runs it as it stands, and
//! the cost model counts on it.
//!
//! A thread's part of a tile is an array variable. The loops over such an array are [`Kind::Each`]
//! loops, which the GPU's compiler must unroll, so the IR is as short for a large tile as for a
//! small one. [`verify`] lists the invariants.

mod expr;
mod function;
mod instruction;
mod print;
mod stmt;
mod types;
mod verify;

pub use expr::{Builtin, Expr, Mode, Op, Site};
pub use function::{Area, Declared, Function, SharedBuffer};
pub use instruction::{AtomicOp, Instruction, SharedMatrix, StoreKind};
pub use stmt::{Kind, Loop, Stmt, walk};
pub use types::{Counter, Form, Parameter, Type, Var};
pub use verify::verify;
