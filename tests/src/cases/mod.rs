//! The list of cases.

use crate::data::IS_BRIEF;
use crate::runner::Listed;
use crate::{Outcome, Runner};

/// Defines `CASES` from this module's functions. With `<..>`, one case is made for each type.
macro_rules! list_cases {
    ($($case:ident $(<$($type:ident),*>)?),* $(,)?) => {
        pub(super) const CASES: &[&[crate::runner::Listed]] =
            &[$(list_cases!(@one $case $($($type)*)?)),*];
    };
    (@one $case:ident) => { &[(stringify!($case), $case)] };
    (@one $case:ident $($type:ident)+) => {
        &[$((concat!(stringify!($case), "_", stringify!($type)), $case::<$type>)),*]
    };
}

mod examples;
mod language;
mod pitfalls;

/// What a case's results are compared with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Oracle {
    Independent,
    /// Independent, and out of reach for `reference`, which adds as the body is written.
    ForDevices,
    Reference,
}

/// Some launches, with checks of their results.
#[derive(Clone, Copy)]
pub struct Case {
    group: &'static str,
    listed: Listed,
    oracle: Oracle,
}

/// Every case.
pub fn cases() -> Vec<Case> {
    let groups = [
        ("examples", examples::GROUP, Oracle::Independent),
        ("pitfalls", pitfalls::GROUP, Oracle::Independent),
        ("pitfalls", pitfalls::ON_DEVICES, Oracle::ForDevices),
        ("language", language::GROUP, Oracle::Reference),
    ];
    let cases = groups.into_iter().flat_map(|(group, modules, oracle)| {
        let listed = modules.iter().copied().flatten().copied().flatten();
        listed.map(move |&listed| Case { group, listed, oracle })
    });
    cases.collect()
}

impl Case {
    /// `examples`, `pitfalls` or `language`.
    pub fn group(&self) -> &'static str {
        self.group
    }

    /// Such as `examples::matmul_f16`.
    pub fn name(&self) -> String {
        format!("{}::{}", self.group, self.listed.0)
    }

    /// Whether running it there shows anything: `reference` is not compared with itself.
    pub fn applies_to(&self, runner: &Runner) -> bool {
        self.oracle == Oracle::Independent || matches!(runner, Runner::Device(_))
    }

    /// Runs it.
    ///
    /// # Errors
    ///
    /// The first launch that fails or result that is wrong, with its shape and layout.
    pub fn run(&self, on: &Runner) -> Outcome {
        IS_BRIEF.set(false);
        self.listed.1(on)
    }

    /// Runs it in about a quarter of the time: each shape row-major, and one also column-major.
    /// A GPU gets the other layouts packed, as row-major ones.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn run_briefly(&self, on: &Runner) -> Outcome {
        IS_BRIEF.set(true);
        self.listed.1(on)
    }
}
