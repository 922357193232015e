//! The proofs that make a kernel safe to run.
//!
//! `reductions` and `races` read the shape of the IR. `obligations` walks it with the facts that
//! hold at each point, and asks for each bound. Below that, `values` turns IR values into linear
//! terms by way of `arithmetic`, `theory` holds the unknowns in those terms, `search` splits
//! cases, and `eliminate` decides each case.
//!
//! A proof may fail for a kernel that is safe. It never succeeds for one that is not.

mod arithmetic;
mod budget;
mod claims;
mod describe;
mod eliminate;
mod linear;
mod obligations;
mod races;
mod reductions;
mod search;
mod theory;
mod values;

pub use self::budget::Budget;
pub use self::claims::{Claims, WrittenRange};
use self::obligations::Prover;
use self::search::Search;
use self::values::Values;
use crate::{Diagnostic, Kernel, NodeId};

/// Proves that a verified kernel stays in bounds, that its blocks are independent, and that its
/// `claims` hold. It also sizes each `whole` axis, and adds to the signature the terms that the
/// proofs take to fit `i64`.
///
/// It gives the loops whose written ranges may lie beyond `i64`. They are safe, but may not run as
/// often as Rust runs them.
pub fn prove(
    kernel: &mut Kernel,
    claims: &Claims,
    budget: &mut Budget,
) -> Result<Vec<NodeId>, Diagnostic> {
    reductions::check(kernel)?;
    races::check_scatters(kernel)?;
    let mut prover = Prover::new(kernel, claims, budget);
    prover.body()?;
    races::check_stores(kernel, &prover.single_positions())?;
    let beyond = std::mem::take(&mut prover.loops_beyond);
    let (sizes, must_fit) = prover.finish();
    for (axis, size) in sizes {
        kernel.axes[axis].size = Some(size);
    }
    kernel.signature.must_fit = must_fit;
    Ok(beyond)
}

/// Whether the shapes and `requires` of `kernel` provably contradict one another, so that no
/// launch can pass its checks.
pub fn never_launches(kernel: &Kernel, budget: &mut Budget) -> bool {
    let mut values = Values::new(kernel);
    let facts = values.signature_facts();
    Search::new(&values.math.theory, budget).refute(&facts, false).is_some()
}
