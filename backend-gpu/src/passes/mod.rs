//! The passes that rewrite a function of the thread IR, in the order in which they run.

mod atomics;
mod barriers;
mod dead_code;
mod hoist;
mod shared_memory;

pub(crate) use barriers::run as remove_barriers;
pub(crate) use shared_memory::run as lay_out_shared_memory;

use crate::ir::Function;

/// A pass, with the words that `explain` names it by.
pub(crate) type Pass = (&'static str, fn(&mut Function));

pub(crate) const PASSES: [Pass; 5] = [
    ("expanding atomics", atomics::run),
    ("removing dead code", dead_code::run),
    ("laying out shared memory", shared_memory::run),
    ("removing barriers", barriers::run),
    ("hoisting", hoist::run),
];
