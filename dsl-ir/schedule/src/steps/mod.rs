//! The menu: one file for each step, and one table that lists them.

mod arguments;
mod builder;
mod candidates;
mod fast_math;
mod group;
mod hoist;
mod inside;
pub(crate) mod motion;
mod pad;
mod peel;
mod persistent;
mod pipeline;
mod prefetch;
mod register_tile;
mod reorder;
mod split_reduction;
mod stage;
mod stream;
mod swizzle;
mod tensor_cores;
mod tf32;
mod tile;
pub(crate) mod tma;
mod unroll;
mod vectorize;
mod warp_specialize;
mod warps;

use tilewright_ir::{Diagnostic, Kernel, MachineKind, StepCall, Type, words};

pub(crate) use builder::Builder;
use candidates::is_load;
pub use candidates::{Candidate, Candidates, Scope};

pub(crate) use self::stage::smaller_tile;
use crate::Scheduled;

/// Every step that a schedule may use.
pub static MENU: &[&Step] = &[
    &tile::STEP,
    &reorder::STEP,
    &group::STEP,
    &unroll::STEP,
    &hoist::STEP,
    &split_reduction::STEP,
    &peel::STEP,
    &stage::STEP,
    &pipeline::STEP,
    &swizzle::STEP,
    &pad::STEP,
    &vectorize::STEP,
    &prefetch::STEP,
    &stream::STEP,
    &warps::STEP,
    &register_tile::STEP,
    &tensor_cores::STEP,
    &tma::STEP,
    &warp_specialize::STEP,
    &persistent::STEP,
    &tf32::STEP,
    &fast_math::STEP,
];

/// One optimisation on the menu. It either does what it says or is refused.
#[derive(Debug)]
pub struct Step {
    /// As a schedule writes it.
    pub name: &'static str,
    /// A use of it.
    pub example: &'static str,
    /// What it does.
    pub effect: &'static str,
    /// When it is refused.
    pub refused: &'static str,
    /// The machines on which it means something.
    pub machines: &'static [MachineKind],
    /// Argument names of its own, which name no loop or tensor.
    pub keywords: &'static [&'static str],
    /// Whether one schedule may list it more than once.
    pub repeats: bool,
    /// Whether it can change results beyond the order of sums. Such a step is never a default.
    pub loses_accuracy: bool,
    /// What it offers to a search.
    pub candidates: Candidates,
    /// Checks the arguments and rewrites. Steps run in order, and some axes have no size yet.
    pub(crate) apply: fn(&mut Scheduled, &StepCall) -> Result<(), Diagnostic>,
    /// Checks what depends on sizes or on later steps, and gives the sentence for the plan.
    pub(crate) check: fn(&Scheduled, &StepCall) -> Result<String, Diagnostic>,
}

const EVERY_MACHINE: &[MachineKind] = MachineKind::ALL;

/// The step that `call` names.
pub fn find(call: &StepCall) -> Result<&'static Step, Diagnostic> {
    MENU.iter().copied().find(|step| step.name == call.name).ok_or_else(|| {
        let menu = words::names(MENU.iter().map(|step| step.name));
        Diagnostic::new(call.pos, format!("`{}` is not a step on the menu", call.name))
            .help(format!("the steps are {menu}"))
    })
}

impl Step {
    /// The checks that all steps share.
    pub(crate) fn admit(&self, call: &StepCall, scheduled: &Scheduled) -> Result<(), Diagnostic> {
        let name = self.name;
        if !self.machines.contains(&MachineKind::of(scheduled.target.machine())) {
            let target = if self.machines[0] == MachineKind::Gpu {
                "sm_80"
            } else {
                self.machines[0].name()
            };
            let message = format!("`{name}` means nothing on {}", scheduled.target.family());
            let help = format!("remove it, or move it to a schedule with `target = {target}`");
            return Err(Diagnostic::new(call.pos, message).help(help));
        }
        if !self.repeats && scheduled.step(name).is_some() {
            return Err(Diagnostic::new(call.pos, format!("this schedule already has `{name}`"))
                .help("keep one of the two"));
        }
        for (place, arg) in call.args.iter().enumerate() {
            let earlier_calls = scheduled.steps.iter().filter(|earlier| earlier.name == name);
            let is_keyword = self.keywords.contains(&arg.name.as_str());
            let earlier = earlier_calls.flat_map(|earlier| &earlier.args).filter(|_| !is_keyword);
            if earlier.chain(&call.args[..place]).any(|earlier| earlier.name == arg.name) {
                let message = format!("`{name}` is given `{}` twice", arg.name);
                return Err(Diagnostic::new(arg.pos, message).help("keep one of the two"));
            }
        }
        Ok(())
    }
}

/// A tile's shape and type, such as `256x64 f16`.
pub(crate) fn show_tile(kernel: &Kernel, ty: &Type) -> String {
    let sizes: Vec<String> = ty.axes.iter().map(|&axis| kernel.size(axis).to_string()).collect();
    format!("{} {}", if sizes.is_empty() { "1".to_owned() } else { sizes.join("x") }, ty.dtype)
}
