//! Every case on every runner. A test is named `case on runner`, so either can be a filter.

use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use tilewright::{Checker, Cuda, Target};
use tilewright_tests::{Case, Outcome, Runner, cases, made_up_gpus, runners};

type Run = fn(&Case, &Runner) -> Outcome;

/// Each emulated GPU, and whether it runs the language's cases too. NVRTC takes most of the time,
/// and single operations differ little between cards.
const GPUS: [(Target, bool); 5] = [
    (Target::GTX_1080, false),
    (Target::T4, false),
    (Target::A100, true),
    (Target::H100, false),
    (Target::RTX_5090, false),
];

/// A trial for each case that `how` gives a way to run.
fn trials(runner: Runner, how: impl Fn(&Case) -> Option<Run>) -> Vec<Trial> {
    let runner = Arc::new(runner);
    let trial = |case: Case| {
        let (name, runner) = (format!("{} on {runner}", case.name()), Arc::clone(&runner));
        how(&case).map(|run| Trial::test(name, move || Ok(run(&case, &runner)?)))
    };
    cases().into_iter().filter(|case| case.applies_to(&runner)).filter_map(trial).collect()
}

fn gpu_trials((target, runs_language): (Target, bool)) -> Vec<Trial> {
    match Cuda::emulated(target) {
        Ok(gpu) => trials(Runner::on(gpu), |case| match case.group() {
            "pitfalls" => Some(Case::run as Run),
            "language" if !runs_language => None,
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
    trials(checker, |case| {
        Some(if case.group() == "pitfalls" { Case::run as Run } else { Case::run_briefly })
    })
}

fn main() {
    let on_host = runners().into_iter().flat_map(|runner| trials(runner, |_| Some(Case::run)));
    let mut all: Vec<Trial> = on_host.chain(GPUS.into_iter().flat_map(gpu_trials)).collect();
    all.extend(made_up_gpus().into_iter().chain([Target::H100]).flat_map(checker_trials));
    // An emulated GPU runs one launch at a time, so neighbours should be on different ones.
    all.sort_by(|a, b| a.name().cmp(b.name()));
    libtest_mimic::run(&Arguments::from_args(), all).exit();
}
