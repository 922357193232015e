//! A kernel's CUDA C++ as one file, for people to read or to compile themselves.

use tilewright_gpu::{Facts, Role, check};
use tilewright_ir::{Definition, Diagnostic, Target, words};
use tilewright_schedule::{Scheduled, alternatives};

use crate::entry::{Entry, specializer};
use crate::print::Helpers;

/// One translation unit with every variant of `definition` under each schedule that `target` uses.
/// A variant that no schedule fits is a comment that says why.
pub fn source(definition: &Definition, target: Target) -> String {
    if target.architecture().is_none() {
        let what = if target.gpu().is_some() { "an NVIDIA GPU" } else { "a GPU" };
        return format!(
            "// `{}` has no CUDA for {target}, which is not {what}.\n",
            definition.name
        );
    }
    let (mut functions, mut helpers) = (Vec::new(), Helpers::default());
    for variant in &definition.variants {
        let bindings = variant.bindings.iter().map(|(_, value)| format!("_{value}"));
        let name = format!("{}{}", definition.name, bindings.collect::<String>());
        let printed = alternatives(definition, variant, target, &check).and_then(|found| {
            let numbered =
                |place| if found.len() > 1 { format!("{name}_{place}") } else { name.clone() };
            found
                .iter()
                .zip(1..)
                .map(|(one, place)| entries(&numbered(place), definition, one, &mut helpers))
                .collect()
        });
        functions.extend(printed.unwrap_or_else(|refusal| {
            vec![format!("// No schedule fits {name}: {}.\n", refusal.message)]
        }));
    }
    helpers.before(&functions.join("\n"))
}

/// The same for one schedule.
pub fn source_of(definition: &Definition, scheduled: &Scheduled) -> Result<String, Diagnostic> {
    let mut helpers = Helpers::default();
    entries(&definition.name, definition, scheduled, &mut helpers)
        .map(|functions| helpers.before(&functions))
}

/// A heading, and the entries for row-major tensors and for any.
fn entries(
    name: &str,
    definition: &Definition,
    scheduled: &Scheduled,
    helpers: &mut Helpers,
) -> Result<String, Diagnostic> {
    let (specializer, mut functions) = (specializer(scheduled)?, Vec::new());
    for facts in specializer
        .row_major_facts()
        .into_iter()
        .chain([Facts::general(&scheduled.kernel.signature)])
    {
        let function = specializer.function(scheduled, &facts, Role::Kernel)?;
        functions.push(Entry::new(name, definition, scheduled, function).definition(helpers));
    }
    Ok(heading(name, scheduled) + &functions.join("\n"))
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
