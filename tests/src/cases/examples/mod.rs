//! The example kernels, against oracles in `f64` that share no code with them. Each list of shapes
//! has empty ones, ragged ones, and one that spans several tiles along each axis.

mod attention;
mod moves;
mod products;
mod rows;

/// Those with dots come first, since the check of a real card runs them in this order.
pub(super) const GROUP: crate::runner::Group =
    &[products::CASES, attention::CASES, moves::CASES, rows::CASES];

/// The sum of `term` over `0..count`.
fn sum(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}
