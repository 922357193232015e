//! What the plan says of the generated code.

use tilewright_ir::{Expr, words};
use tilewright_schedule::Scheduled;

use super::function::Written;
use crate::analysis::Multiples;

pub fn for_plan(
    scheduled: &Scheduled,
    fast: &Written,
    general: &Written,
    whole_tiles: &Multiples,
) -> Vec<String> {
    let memory = match fast.entry.shared_bytes {
        0 => "no".to_owned(),
        bytes => format!("{} of", words::bytes(bytes.into())),
    };
    let mut notes =
        vec![format!("A block has {} threads and {memory} shared memory.", fast.entry.threads)];
    notes.extend(words::distinct(fast.notes.iter().cloned()));
    notes.push(paths(scheduled, fast));
    if !whole_tiles.is_empty() {
        let conditions = words::list(strictest(scheduled, whole_tiles));
        notes.push(format!("It masks no edge of a tile if {conditions}."));
    }
    let also = general.notes.iter().filter(|note| !fast.notes.contains(note));
    notes.extend(
        words::distinct(also).into_iter().map(|note| format!("On the general path: {note}")),
    );
    notes
}

/// A clause for each term of `multiples`.
fn strictest(scheduled: &Scheduled, multiples: &Multiples) -> Vec<String> {
    let clause = |(term, _): &(Expr, u32)| {
        let all = multiples.iter().filter(|(other, _)| other == term).map(|&(_, of)| u64::from(of));
        let common = all.fold(1, |so_far: u64, of| {
            (1..=of).map(|times| so_far * times).find(|it| it.is_multiple_of(of)).unwrap_or(so_far)
        });
        format!("`{}` is a multiple of {common}", scheduled.kernel.signature.show(term))
    };
    words::distinct(multiples.iter().map(clause))
}

fn paths(scheduled: &Scheduled, fast: &Written) -> String {
    let (signature, alignments) = (&scheduled.kernel.signature, &fast.entry.alignments);
    let multiples = alignments.iter().flat_map(|it| it.multiples.clone()).collect();
    let aligned = words::names(alignments.iter().map(|it| &signature.params[it.tensor].name));
    let fetched = words::names(scheduled.gpu.tma.iter().map(|&it| &signature.params[it].name));
    let mut conditions =
        Vec::from_iter((!aligned.is_empty()).then(|| format!("the rows of {aligned} are aligned")));
    conditions
        .extend((!fetched.is_empty()).then(|| format!("the strides of {fetched} are positive")));
    conditions.extend(strictest(scheduled, &multiples));
    let widest = match conditions.is_empty() {
        true => String::new(),
        false => format!(" Its accesses are widest if {}.", words::list(conditions)),
    };
    format!(
        "A launch takes the fast path if each last stride is 1 and offsets fit 32 bits; any other takes \
         the general one, an element at a time.{widest}"
    )
}
