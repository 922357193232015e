//! Refuses a body whose result depends on its tile sizes, which are the schedule's to choose.
//!
//! `proof` shows from the shape of the IR that the common forms are sound, and lists the places
//! where the rest could see the edge of a tile. For those `doubts`, `search` runs the body on small
//! seeded inputs at several tile sizes: `arguments` finds launches that the signature allows and
//! that reach the body's `constants`, `contents` fills their tensors,
//! `interpreter` runs them with the help of `arithmetic` and `memory`, and `compare` tells a real
//! difference from rounding. `explain` finds the place at fault, along the edges in `sources`.
//!
//! A body is refused only with a counterexample. What neither the proof nor the search decides is
//! accepted. The search counts steps and not time, so its verdict is the same in every build.

mod arguments;
mod arithmetic;
mod compare;
mod constants;
mod contents;
mod doubts;
mod explain;
mod interpreter;
mod memory;
mod proof;
mod search;
mod seeds;
mod sources;

use tilewright_ir::{Binding, Definition, Diagnostic, Variant};

/// Checks each variant of a kernel that has passed its other proofs.
pub(crate) fn check(definition: &Definition) -> Result<(), Diagnostic> {
    let mut distinct: Vec<&Variant> = Vec::new();
    for variant in &definition.variants {
        if !distinct.iter().any(|earlier| are_alike(earlier, variant)) {
            distinct.push(variant);
        }
    }
    let mut left = search::STEPS;
    for (place, variant) in distinct.iter().enumerate() {
        let leaks = proof::leaks(&variant.kernel);
        if leaks.is_empty() {
            continue;
        }
        // Most mistakes are in every variant, so the first is searched best.
        let share = if place + 1 == distinct.len() { left } else { left * 2 / 3 };
        let mut search = search::Search::new(&variant.kernel, &leaks, share);
        if let Some(counterexample) = search.find() {
            let error = explain::error(&variant.kernel, &leaks, &counterexample);
            return Err(match definition.variants.len() {
                1 => error,
                _ => error.note(format!("in the variant with {}", variant.label())),
            });
        }
        left -= share - search.steps_left();
    }
    Ok(())
}

/// Whether two variants are the same program once their floats are widened.
fn are_alike(one: &Variant, other: &Variant) -> bool {
    one.bindings.iter().zip(&other.bindings).all(|((_, a), (_, b))| match (a, b) {
        (Binding::Type(a), Binding::Type(b)) if a.is_float() => b.is_float(),
        _ => a == b,
    })
}
