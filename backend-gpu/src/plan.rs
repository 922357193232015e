//! Whether a schedule can be lowered at all, and what the plan says of its code.

use tilewright_ir::{Diagnostic, Expr, gcd, words};
use tilewright_schedule::Scheduled;

use crate::analysis::Context;
use crate::assumptions::Multiples;
use crate::facts::Facts;
use crate::ir::Function;
use crate::lowering::try_out;

/// Refuses a schedule that would not compile or launch, and otherwise gives its notes for the plan.
/// It accepts every schedule for a target that is no GPU, so it can serve as any
/// [`Backend`](tilewright_schedule::Backend).
pub fn check(scheduled: &Scheduled) -> Result<Vec<String>, Diagnostic> {
    if scheduled.target.gpu().is_none() {
        return Ok(Vec::new());
    }
    let signature = &scheduled.kernel.signature;
    let row_major = Facts::row_major(signature);
    let usual = try_out(scheduled, &row_major)?;
    let general = try_out(scheduled, &Facts::general(signature))?;

    let memory = match usual.shared_bytes() {
        0 => "no".to_owned(),
        bytes => format!("{} of", words::bytes(bytes)),
    };
    let mut notes =
        vec![format!("A block has {} threads and {memory} shared memory.", usual.threads)];
    notes.extend(usual.notes.iter().cloned());
    notes.push(widest_if(scheduled, &usual));
    let (_, whole_tiles) = Context::new(scheduled, &row_major).whole_tiles_needs();
    if !whole_tiles.is_empty() {
        let conditions = words::list(strictest(scheduled, &whole_tiles));
        notes.push(format!("It masks no edge of a tile if {conditions}."));
    }
    let also = general.notes.iter().filter(|note| !usual.notes.contains(note));
    notes.extend(also.map(|note| format!("For tensors with no stride of 1: {note}")));
    Ok(notes)
}

/// A clause for each term of `multiples`.
fn strictest(scheduled: &Scheduled, multiples: &Multiples) -> Vec<String> {
    let clause = |term: &Expr| {
        let all =
            multiples.iter().filter(|(other, _)| other == term).map(|&(_, of)| i128::from(of));
        let common = all.fold(1, |so_far, of| so_far / gcd(so_far, of) * of);
        format!("`{}` is a multiple of {common}", scheduled.kernel.signature.show(term))
    };
    words::distinct(multiples.iter().map(|(term, _)| term)).into_iter().map(clause).collect()
}

fn widest_if(scheduled: &Scheduled, usual: &Function) -> String {
    let (signature, alignments) = (&scheduled.kernel.signature, &usual.assumptions.alignments);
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
    format!("A launch gets code for the strides and the alignment of each tensor.{widest}")
}
