//! Writes the plan, which says in plain English what each of a kernel's schedules does on a target.

use std::fmt;

use tilewright_ir::{Definition, LoopVar, Target, words};

use super::{Backend, Scheduled, alternatives};

/// What a kernel does on one target, in plain English. It displays as Markdown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    title: String,
    /// Variants with the same text share it.
    sections: Vec<(Vec<String>, String)>,
}

impl Plan {
    /// The plan for every variant of `definition`.
    #[doc(hidden)]
    pub fn new(definition: &Definition, target: Target, backend: Backend<'_>) -> Self {
        let variants = definition
            .variants
            .iter()
            .map(|variant| (variant.label(), alternatives(definition, variant, target, backend)));
        let variants: Vec<_> = variants.collect();
        Self::of(
            &definition.name,
            target,
            variants.iter().map(|(label, found)| (label.clone(), found.as_deref())),
        )
    }

    /// The plan for variants that are already scheduled, each with its label.
    #[doc(hidden)]
    pub fn of<'a>(
        name: &str,
        target: Target,
        variants: impl IntoIterator<
            Item = (String, Result<&'a [Scheduled], &'a tilewright_ir::Diagnostic>),
        >,
    ) -> Self {
        let mut sections: Vec<(Vec<String>, String)> = Vec::new();
        for (label, found) in variants {
            let text = match found {
                Ok(found) => {
                    found.iter().enumerate().map(|(place, one)| describe(one, place > 0)).collect()
                }
                Err(refusal) => format!("\nNo schedule fits: {}.\n", refusal.message),
            };
            match sections.iter_mut().find(|(_, other)| *other == text) {
                Some((labels, _)) => labels.push(label),
                None => sections.push((vec![label], text)),
            }
        }
        Self { title: format!("`{name}` on {target}"), sections }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Plan for {}", self.title)?;
        for (labels, text) in &self.sections {
            if labels.iter().any(|label| !label.is_empty()) {
                writeln!(f, "\n**With {}**", labels.join("; or "))?;
            }
            f.write_str(text)?;
        }
        Ok(())
    }
}

fn describe(scheduled: &Scheduled, follows_another: bool) -> String {
    let signature = &scheduled.kernel.signature;
    let source = if scheduled.written_at.is_some() { "written" } else { "default" };
    let guards =
        words::list(scheduled.guards.iter().map(|guard| format!("`{}`", signature.show(guard))));
    let heading = match (guards.is_empty(), follows_another) {
        (true, false) => format!("The {source} schedule:"),
        (true, true) => format!("Otherwise, the {source} schedule:"),
        (false, false) => format!("When {guards}, the {source} schedule:"),
        (false, true) => format!("Otherwise, when {guards}, the {source} schedule:"),
    };
    let steps = scheduled.steps.iter().zip(&scheduled.sentences);
    let lines = [blocks(scheduled)]
        .into_iter()
        .chain(steps.map(|(step, sentence)| format!("`{step}`: {sentence}")))
        .chain(unsaid_sizes(scheduled))
        .chain(scheduled.notes.iter().cloned());
    lines.fold(format!("\n{heading}\n\n"), |text, line| format!("{text}- {line}\n"))
}

fn blocks(scheduled: &Scheduled) -> String {
    let kernel = &scheduled.kernel;
    let parts = kernel.grid.iter().map(|&var| match var {
        LoopVar::Range(_) => format!("value of `{}`", kernel.loop_name(var)),
        LoopVar::Tiles(_) => format!("tile of `{}`", kernel.loop_name(var)),
    });
    if kernel.grid.is_empty() {
        return "One block does all the work.".to_owned();
    }
    format!("One block runs for each {}.", words::list(parts))
}

fn unsaid_sizes(scheduled: &Scheduled) -> Option<String> {
    let kernel = &scheduled.kernel;
    let is_fitted = |axis: &tilewright_ir::AxisId| scheduled.is_fitted_at_launch(*axis);
    let sizes = scheduled.unsaid.iter().map(|axis| {
        let bound = if is_fitted(axis) { "up to " } else { "" };
        format!("`{}` {bound}{}", kernel.axes[*axis].name, kernel.size(*axis))
    });
    let sizes = words::list(words::distinct(sizes));
    let fitted = if scheduled.unsaid.iter().any(is_fitted) {
        " Each launch fits the blocks to its shape and to the number of cores."
    } else {
        ""
    };
    (!sizes.is_empty()).then(|| format!("The compiler chose these tile sizes: {sizes}.{fitted}"))
}
