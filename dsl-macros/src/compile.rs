//! Checks a kernel's schedules, and derives what its expansion embeds.

use tilewright_ir::{Definition, Diagnostic, ScheduleTarget, Target, words};
use tilewright_schedule::{Plan, Scheduled, alternatives, check_written};

/// A kernel whose schedules all fit.
pub(crate) struct Compiled {
    /// For the CPU, and for each target that a schedule names.
    pub plans: Vec<Plan>,
    /// For each variant, the ways to run it on the CPU.
    pub on_cpu: Vec<Vec<Scheduled>>,
}

pub(crate) fn compile(definition: &Definition) -> Result<Compiled, Diagnostic> {
    check_written(definition, &backend)?;
    let variants = definition.variants.iter();
    let on_cpu = variants.clone().map(|v| alternatives(definition, v, Target::CPU, &backend));
    let on_cpu: Vec<Vec<Scheduled>> = on_cpu.collect::<Result<_, _>>()?;

    let labelled = variants.zip(&on_cpu).map(|(variant, found)| (variant.label(), Ok(&found[..])));
    let mut plans = vec![Plan::of(&definition.name, Target::CPU, labelled)];
    let named = definition.schedules.iter().filter_map(|schedule| schedule.target.as_ref());
    let others = words::distinct(named.filter_map(built_in).filter(|&t| t != Target::CPU));
    plans.extend(others.into_iter().map(|target| Plan::new(definition, target, &backend)));
    Ok(Compiled { plans, on_cpu })
}

fn built_in(named: &ScheduleTarget) -> Option<Target> {
    match named {
        ScheduleTarget::Named(name) => Target::from_name(name),
        family => Target::ALL.iter().copied().find(|target| target.family() == *family),
    }
}

/// As the model's `backend`, whose crate would bring the runtime into the macro's build.
fn backend(scheduled: &Scheduled) -> Result<Vec<String>, Diagnostic> {
    Ok([tilewright_cpu::emit::check(scheduled)?, tilewright_gpu::check(scheduled)?].concat())
}
