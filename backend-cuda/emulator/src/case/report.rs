//! Holds the verdict on a case: whether there was a hazard, and how far each output is from its
//! reference.

use std::fmt;

use serde::Serialize;

use crate::counters::Counters;
use crate::hazard::Hazard;

/// How one output compares with its expected values.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OutputCheck {
    /// The output's name in `case.json`.
    pub name: String,
    /// `|got - expected| / |expected|` in the 2-norm; not finite if only one side has a NaN or an
    /// infinity somewhere.
    pub rel_l2_error: f64,
    /// The first element that the kernel left unwritten, in row-major order.
    pub first_unwritten: Option<u64>,
    /// Whether it is all written, and within the tolerance.
    pub passed: bool,
}

/// What running a case showed. It prints for people and serialises for programs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the serialised form.
    pub version: u32,
    /// The kernel's name.
    pub entry: String,
    /// The PTX's target.
    pub arch: String,
    /// Whether there was no hazard and every output passed.
    pub passed: bool,
    /// What stopped the kernel, if anything did. There are then no outputs and no counters.
    pub hazard: Option<Hazard>,
    /// The largest error that passes.
    pub rel_l2_tolerance: f64,
    /// The outputs, in the order of the parameters.
    pub outputs: Vec<OutputCheck>,
    /// What the launch did.
    pub counters: Option<Counters>,
    /// What the kernel printed.
    pub printed: String,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.passed { "passed" } else { "FAILED" };
        write!(f, "{} ({}): {verdict}", self.entry, self.arch)?;
        match &self.hazard {
            Some(hazard) => write!(f, "\n{hazard}")?,
            None => write!(f, "\nno hazards")?,
        }
        for OutputCheck { name, rel_l2_error, first_unwritten, .. } in &self.outputs {
            let tolerance = self.rel_l2_tolerance;
            write!(
                f,
                "\noutput {name}: relative error {rel_l2_error:.2e}, tolerance {tolerance:.2e}"
            )?;
            if let Some(element) = first_unwritten {
                write!(f, "; element {element} was never written")?;
            }
        }
        if let Some(counters) = &self.counters {
            write!(f, "\n{counters}")?;
        }
        if !self.printed.is_empty() {
            write!(f, "\nprinted:\n{}", self.printed.trim_end())?;
        }
        Ok(())
    }
}

/// A value of any element type. An `f64` alone would round away the low bits of a large integer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Element {
    pub rounded: f64,
    pub rest: f64,
}

impl From<i128> for Element {
    fn from(integer: i128) -> Self {
        let rounded = integer as f64;
        Self { rounded, rest: (integer - rounded as i128) as f64 }
    }
}

pub(super) fn rel_l2_error(got: &[Element], expected: &[Element]) -> f64 {
    // The squares of an `f64` can overflow or vanish, which would let any result pass.
    let (mut error, mut norm) = (0f64, 0f64);
    for (got, expected) in got.iter().zip(expected) {
        if got != expected && !(got.rounded.is_nan() && expected.rounded.is_nan()) {
            error = error.hypot((got.rounded - expected.rounded) + (got.rest - expected.rest));
        }
        if expected.rounded.is_finite() {
            norm = norm.hypot(expected.rounded);
        }
    }
    if error == 0.0 { 0.0 } else { error / norm }
}

#[cfg(test)]
mod tests {
    use super::{Element, rel_l2_error};

    #[test]
    fn large_integers_differ_by_their_last_bit() {
        let [even, odd] = [1 << 60, (1 << 60) + 1].map(Element::from);
        assert_eq!(rel_l2_error(&[odd], &[even]), 0.5f64.powi(60));
        assert_eq!(rel_l2_error(&[odd], &[odd]), 0.0);
    }
}
