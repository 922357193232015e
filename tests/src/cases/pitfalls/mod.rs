//! Faults that users of other kernel compilers have reported, as small inputs with the right values.

mod cancellation;
mod meaning;
mod padding;
mod ranges;
mod rounding;
mod sizes;
mod steps;
mod sums;

pub(super) const GROUP: crate::runner::Group = &[
    cancellation::CASES,
    meaning::CASES,
    padding::CASES,
    ranges::CASES,
    rounding::CASES,
    sizes::CASES,
    steps::CASES,
];
pub(super) const ON_DEVICES: crate::runner::Group = &[sums::CASES];

fn expect_equal<T: PartialEq + std::fmt::Debug>(found: &T, wanted: &T) -> crate::Outcome {
    if found == wanted { Ok(()) } else { Err(format!("got {found:?}, not {wanted:?}").into()) }
}
