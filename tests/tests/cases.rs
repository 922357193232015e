//! Every case on every runner. A test is named `case on runner`, so either can be a filter.

use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use tilewright::{Checker, Cuda, Target};
use tilewright_tests::{Case, Outcome, Runner, cases, made_up_gpus, runners};

type Run = fn(&Case, &Runner) -> Outcome;

/// Which cases an emulated GPU runs, beside the pitfalls. NVRTC takes most of the time, and single
/// operations differ little between cards.
#[derive(Clone, Copy)]
enum Share {
    Everything,
    Examples,
    /// Every third example, starting from this one, and the pitfalls in few layouts.
    /// `backend-cuda`'s own tests run each example kernel on each card.
    ThirdOfExamples(usize),
}

const GPUS: [(Target, Share); 5] = [
    (Target::GTX_1080, Share::ThirdOfExamples(0)),
    (Target::T4, Share::ThirdOfExamples(1)),
    (Target::A100, Share::Everything),
    (Target::H100, Share::Examples),
    (Target::RTX_5090, Share::ThirdOfExamples(2)),
];

/// A trial for each case that `how`, given its place in the list, gives a way to run.
fn trials(runner: Runner, how: impl Fn(usize, &Case) -> Option<Run>) -> Vec<Trial> {
    let runner = Arc::new(runner);
    let trial = |(place, case): (usize, Case)| {
        let (name, runner) = (format!("{} on {runner}", case.name()), Arc::clone(&runner));
        how(place, &case).map(|run| Trial::test(name, move || Ok(run(&case, &runner)?)))
    };
    let all = cases().into_iter().enumerate();
    all.filter(|(_, case)| case.applies_to(&runner)).filter_map(trial).collect()
}

fn gpu_trials((target, share): (Target, Share)) -> Vec<Trial> {
    match Cuda::emulated(target) {
        Ok(gpu) => trials(Runner::on(gpu), |place, case| match (case.group(), share) {
            ("pitfalls", Share::Everything | Share::Examples) => Some(Case::run as Run),
            ("language", Share::Examples | Share::ThirdOfExamples(_)) => None,
            ("examples", Share::ThirdOfExamples(first)) if place % 3 != first => None,
            _ => Some(Case::run_briefly),
        }),
        Err(error) => {
            let name = format!("every case on Cuda(emulated {})", target.name());
            vec![Trial::test(name, || Err(error.into()))]
        }
    }
}

fn checker_trials(target: Target) -> Vec<Trial> {
    let checker = Runner::on(Checker::new(target).expect("it is a GPU"));
    trials(checker, |_, case| {
        Some(if case.group() == "pitfalls" { Case::run as Run } else { Case::run_briefly })
    })
}

fn main() {
    let on_host = runners().into_iter().flat_map(|runner| trials(runner, |_, _| Some(Case::run)));
    let mut all: Vec<Trial> = on_host.chain(GPUS.into_iter().flat_map(gpu_trials)).collect();
    all.extend(made_up_gpus().into_iter().chain([Target::H100]).flat_map(checker_trials));
    // An emulated GPU runs one launch at a time, so neighbours should be on different ones.
    all.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), all).exit();
}
