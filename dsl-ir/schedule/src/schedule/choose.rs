//! Chooses the schedules that apply to a variant on a target. Those written for the nearest target come
//! first and the defaults last, and a launch takes the first whose guards hold.

use std::cmp::Reverse;

use tilewright_ir::{
    Definition, Diagnostic, Expr, Machine, Schedule, ScheduleTarget, Target, Variant, words,
};

use super::{Backend, Scheduled, apply};
use crate::{defaults, steps};

/// Checks each written schedule, on each variant that it is for and each target that it names.
pub fn check_written(definition: &Definition, backend: Backend<'_>) -> Result<(), Diagnostic> {
    for schedule in &definition.schedules {
        schedule.steps.iter().try_for_each(|call| steps::find(call).map(drop))?;
        let variants: Vec<&Variant> =
            definition.variants.iter().filter(|variant| is_for(schedule, variant)).collect();
        if variants.is_empty() {
            return Err(Diagnostic::new(schedule.pos, "this schedule's `when` matches no variant")
                .help("test values that `specialize` lists, or remove the schedule"));
        }
        for target in checked_targets(schedule)? {
            for variant in &variants {
                apply(&variant.kernel, schedule, target, backend, &mut |_| ())
                    .map_err(|refusal| with_context(refusal, schedule, variant, target))?;
            }
        }
    }
    Ok(())
}

fn with_context(
    mut refusal: Diagnostic,
    schedule: &Schedule,
    variant: &Variant,
    target: Target,
) -> Diagnostic {
    if !variant.bindings.is_empty() {
        refusal = refusal.note(format!("in the variant with {}", variant.label()));
    }
    if schedule.target.is_none() && target != Target::CPU {
        refusal = refusal.note("a schedule with no `target` must fit both cpu and sm_80");
    }
    refusal
}

fn checked_targets(schedule: &Schedule) -> Result<Vec<Target>, Diagnostic> {
    Ok(match &schedule.target {
        None => vec![Target::CPU, Target::A100],
        Some(ScheduleTarget::Cpu) => vec![Target::CPU],
        Some(ScheduleTarget::Trainium) => vec![Target::TRAINIUM],
        // A user's own target is not known until run time.
        Some(ScheduleTarget::Named(name)) => Target::from_name(name).into_iter().collect(),
        Some(ScheduleTarget::Sm(architecture)) => {
            let target = Target::of_architecture(*architecture).ok_or_else(|| {
                let known = Target::ALL.iter().filter(|target| target.gpu().is_some());
                let known = words::names(known.map(|target| target.family().to_string()));
                Diagnostic::new(
                    schedule.pos,
                    format!("`sm_{architecture}` is not a known architecture"),
                )
                .help(format!("name the nearest earlier one of {known}; it covers later ones too"))
            })?;
            vec![target]
        }
    })
}

/// The ways to run a variant on `target`. A launch takes the first whose guards hold, and the last
/// has none. Fails only if not even the default fits.
pub fn alternatives(
    definition: &Definition,
    variant: &Variant,
    target: Target,
    backend: Backend<'_>,
) -> Result<Vec<Scheduled>, Diagnostic> {
    let mut written: Vec<(u32, &Schedule)> = (definition.schedules.iter())
        .filter(|schedule| is_for(schedule, variant))
        .filter_map(|schedule| Some((nearness(schedule, target)?, schedule)))
        .collect();
    written.sort_by_key(|&(nearness, _)| Reverse(nearness));

    let mut found = Vec::new();
    let mut passed_over = Vec::new();
    for (_, schedule) in written {
        match apply_to(variant, schedule, target, backend) {
            Ok(scheduled) => found.push(scheduled),
            Err(refusal) => {
                let line =
                    definition.locations.get(schedule.pos.0 as usize).map_or(0, |at| at.line);
                let reason = refusal.message;
                passed_over
                    .push(format!("The schedule on line {line} is not used here: {reason}."));
            }
        }
        if found.last().is_some_and(|scheduled| scheduled.guards.is_empty()) {
            break;
        }
    }
    if found.last().is_none_or(|scheduled| !scheduled.guards.is_empty()) {
        found.extend(default_alternatives(variant, target, backend)?);
    }
    found.last_mut().into_iter().for_each(|last| last.notes.append(&mut passed_over));
    let with_fewer_blocks = |scheduled: Scheduled| {
        let fewer = scheduled.with_fewer_blocks().into_iter();
        fewer.filter(|it| backend(it).is_ok()).chain([scheduled])
    };
    Ok(found.into_iter().flat_map(with_fewer_blocks).collect())
}

fn default_alternatives(
    variant: &Variant,
    target: Target,
    backend: Backend<'_>,
) -> Result<Vec<Scheduled>, Diagnostic> {
    let mut found: Vec<Scheduled> = Vec::new();
    let mut refusal = None;
    for schedule in defaults::schedules(&variant.kernel, target) {
        if found.iter().any(|earlier| earlier.guards == schedule.guards) {
            continue;
        }
        match apply_to(variant, &schedule, target, backend) {
            Ok(scheduled) => found.push(scheduled),
            Err(diagnostic) => refusal = Some(diagnostic),
        }
        if found.last().is_some_and(|scheduled| scheduled.guards.is_empty()) {
            return Ok(found);
        }
    }
    Err(refusal.expect("the last default has no guards"))
}

fn apply_to(
    variant: &Variant,
    schedule: &Schedule,
    target: Target,
    backend: Backend<'_>,
) -> Result<Scheduled, Diagnostic> {
    let mut scheduled = apply(&variant.kernel, schedule, target, backend, &mut |_| ())?;
    scheduled.guards.retain(|guard| is_settled(variant, guard).is_none());
    Ok(scheduled)
}

/// Whether `guard` holds, if the variant's own extents settle it.
fn is_settled(variant: &Variant, guard: &Expr) -> Option<bool> {
    variant.kernel.signature.constant(guard).map(|value| value != 0)
}

fn is_for(schedule: &Schedule, variant: &Variant) -> bool {
    let allowed = |(name, values): &(String, Vec<_>)| {
        variant.bindings.iter().any(|(bound, value)| bound == name && values.contains(value))
    };
    let possible = |guard| is_settled(variant, guard) != Some(false);
    schedule.variants.iter().all(allowed) && schedule.guards.iter().all(possible)
}

/// How closely a schedule names `target`, if it covers it at all.
fn nearness(schedule: &Schedule, target: Target) -> Option<u32> {
    match (&schedule.target, target.machine()) {
        (None, _) => Some(0),
        (Some(ScheduleTarget::Named(name)), _) => {
            name.eq_ignore_ascii_case(target.name()).then_some(u32::MAX)
        }
        (Some(ScheduleTarget::Sm(from)), Machine::Gpu(gpu)) => {
            (*from <= gpu.architecture).then_some(*from)
        }
        (Some(ScheduleTarget::Cpu), Machine::Cpu) => Some(1),
        (Some(ScheduleTarget::Trainium), Machine::Trainium) => Some(1),
        _ => None,
    }
}
