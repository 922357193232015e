//! Writes a scheduled kernel as CUDA C++.
//!
//! Each thread keeps its part of a tile in a small array, with one dimension for each axis along
//! which it has several registers. A scalar is the same in every thread, so all branches and loops
//! are taken by all that compute. Positions beyond a ragged edge hold anything; they are masked
//! where they could show: in accesses, reductions and dots.

mod arrive;
mod bulk;
mod code;
mod control;
mod dot;
mod expr;
mod function;
mod global;
#[cfg(feature = "device")]
pub(crate) mod graph;
mod grid;
mod matrix;
pub(crate) mod names;
mod notes;
mod opening;
mod pipeline;
mod prelude;
mod print;
mod producer;
mod reduce;
mod registers;
mod scalar;
mod scan;
mod scores;
mod scratch;
mod shared;
pub mod tally;
mod warpgroup;
mod widen;

use function::{Emitter, Written};
pub(crate) use prelude::with_prelude;
use tilewright_ir::{Definition, Diagnostic, Location, Target, words};
use tilewright_schedule::{Scheduled, alternatives};

use crate::analysis::{Facts, Multiples, Placement};
use crate::{CudaKernel, Entry, Fit, Path};

/// Where a kernel's Rust lies.
#[derive(Clone, Copy, Default)]
struct Origin<'a> {
    file: &'a str,
    locations: &'a [Location],
}

/// Refuses a schedule that would not compile or launch, and otherwise gives its notes for the plan.
/// It accepts every schedule for a target that is no GPU, so it can serve as any
/// [`Backend`](tilewright_schedule::Backend).
pub fn check(scheduled: &Scheduled) -> Result<Vec<String>, Diagnostic> {
    if scheduled.target.gpu().is_none() {
        return Ok(Vec::new());
    }
    Ok(write_both_paths(&scheduled.kernel.name, scheduled, Origin::default())?.notes)
}

/// Writes one of the schedules of `definition` as CUDA C++. It fails only where [`check`] does, or
/// if the target is no GPU.
pub fn lower(definition: &Definition, scheduled: &Scheduled) -> Result<CudaKernel, Diagnostic> {
    let origin = Origin { file: &definition.file, locations: &definition.locations };
    lower_as(&definition.name, scheduled, origin)
}

/// The fast path of a schedule for the launches that allow only `fit`. `None` if that cannot be.
pub fn lower_fitted(definition: &Definition, scheduled: &Scheduled, fit: &Fit) -> Option<Entry> {
    let origin = Origin { file: &definition.file, locations: &definition.locations };
    let facts = Facts::fitted(scheduled, fit);
    let written = Emitter::new(&facts, &Placement::new(&facts), origin).write(&definition.name);
    written.ok().map(|written| written.entry)
}

/// One translation unit with every variant of `definition` under each schedule that `target` uses.
/// A variant that no schedule fits is a comment that says why.
pub fn source(definition: &Definition, target: Target) -> String {
    if target.gpu().is_none() {
        return format!("// `{}` has no CUDA for {target}, which is not a GPU.\n", definition.name);
    }
    let origin = Origin { file: &definition.file, locations: &definition.locations };
    let mut functions = Vec::new();
    for variant in &definition.variants {
        let bindings = variant.bindings.iter().map(|(_, value)| format!("_{value}"));
        let name = format!("{}{}", definition.name, bindings.collect::<String>());
        let lowered = alternatives(definition, variant, target, &check).and_then(|found| {
            let numbered =
                |place| if found.len() > 1 { format!("{name}_{place}") } else { name.clone() };
            let lower = |(one, place)| lower_as(&numbered(place), one, origin);
            found.iter().zip(1..).map(lower).collect::<Result<Vec<_>, _>>()
        });
        match lowered {
            Ok(kernels) => functions.extend(kernels.iter().map(CudaKernel::functions)),
            Err(refusal) => {
                functions.push(format!("// No schedule fits {name}: {}.\n", refusal.message))
            }
        }
    }
    with_prelude(&functions.join("\n"))
}

fn lower_as(
    name: &str,
    scheduled: &Scheduled,
    origin: Origin<'_>,
) -> Result<CudaKernel, Diagnostic> {
    let mut kernel = write_both_paths(name, scheduled, origin)?;
    if let Some((facts, multiples)) = without_edges(scheduled) {
        let entry = Emitter::new(&facts, &Placement::new(&facts), origin).write(name)?.entry;
        kernel.whole_tiles = Some(Entry { multiples, ..entry });
    }
    Ok(kernel)
}

/// Edge masks cost only beside dots. So only there does the fast path have a form for launches with
/// no ragged edge, which are those with these multiples.
fn without_edges(scheduled: &Scheduled) -> Option<(Facts<'_>, Multiples)> {
    scheduled.kernel.dots().first()?;
    let mut facts = Facts::new(scheduled, Path::Fast);
    let multiples = facts.assume_whole_tiles();
    (!multiples.is_empty()).then_some((facts, multiples))
}

fn write_both_paths(
    name: &str,
    scheduled: &Scheduled,
    origin: Origin<'_>,
) -> Result<CudaKernel, Diagnostic> {
    if scheduled.target.gpu().is_none() {
        let message = format!("CUDA needs a GPU as its target, not {}", scheduled.target);
        return Err(Diagnostic::new(Default::default(), message));
    }
    let write = |path| -> Result<Written, Diagnostic> {
        let facts = Facts::new(scheduled, path);
        Emitter::new(&facts, &Placement::new(&facts), origin).write(name)
    };
    let (fast, general) = (write(Path::Fast)?, write(Path::General)?);
    let whole_tiles = without_edges(scheduled).map(|(_, multiples)| multiples).unwrap_or_default();
    Ok(CudaKernel {
        heading: heading(name, scheduled),
        notes: notes::for_plan(scheduled, &fast, &general, &whole_tiles),
        whole_tiles: None,
        fast: fast.entry,
        general: general.entry,
        prints: fast.prints,
    })
}

fn heading(name: &str, scheduled: &Scheduled) -> String {
    let signature = &scheduled.kernel.signature;
    let guards = words::list(scheduled.guards.iter().map(|guard| signature.show(guard)));
    let when = if guards.is_empty() { guards } else { format!(", when {guards}") };
    let steps: Vec<String> = scheduled.steps.iter().map(ToString::to_string).collect();
    let steps = if steps.is_empty() { "none".to_owned() } else { steps.join(", ") };
    let kernel = &scheduled.kernel;
    let size = |axis| format!("{} = {}", kernel.axes[axis].name, kernel.size(axis));
    let sizes = words::distinct(kernel.live_axes().into_iter().map(size)).join(", ");
    let short = words::list(scheduled.short_sums.iter().map(|guard| signature.show(guard)));
    let sums = match scheduled.is_long_form {
        true => "// Long sums move into totals, against drift.\n".to_owned(),
        false if short.is_empty() => short,
        false => format!("// Sums are short enough not to drift while {short}.\n"),
    };
    format!("// {name} for {}{when}\n// Tile: {sizes}\n// Steps: {steps}\n{sums}", scheduled.target)
}
