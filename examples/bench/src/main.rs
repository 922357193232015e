//! Times Tilewright's CPU kernels beside NumPy, PyTorch and ONNX Runtime.

mod cases;
mod peers;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use tilewright::ndarray::ArrayD;
use tilewright::{Cpu, InstructionSet};

use crate::cases::{Case, Launch};
use crate::peers::{Fallible, Peers};

/// The least speed over the best peer: of each case with no schedule, and of the geometric mean.
const UNSCHEDULED_GOAL: f64 = 0.7;
const MEAN_GOAL: f64 = 1.05;
const TINY_LAUNCH_GOAL: f64 = 5e-6;
/// Lets the last peer's spinning threads go to sleep.
const SETTLE: Duration = Duration::from_millis(300);

/// Times the example kernels in turn with their peers, and prints each one's speed over the best peer's.
#[derive(Parser)]
struct Options {
    /// Runs only the cases whose names contain one of these.
    cases: Vec<String>,
    /// A Python that has the peers installed.
    #[arg(long)]
    python: PathBuf,
    /// Turns that each peer gets, each followed by Tilewright's.
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of a turn. Short ones see the same load on the machine.
    #[arg(long, default_value_t = 0.03)]
    seconds: f64,
    /// For every contender; by default, one for each core.
    #[arg(long)]
    threads: Option<usize>,
    /// Holds Tilewright, though not the peers, to AVX2.
    #[arg(long)]
    avx2: bool,
}

/// Median seconds, and the medians of each round's speed over the peer.
struct Outcome {
    peer: String,
    peer_seconds: f64,
    seconds: f64,
    speed: f64,
    unscheduled_speed: f64,
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options) -> Fallible<()> {
    let mut cpu = options.threads.map_or(Cpu::new(), |threads| Cpu::new().with_threads(threads));
    if options.avx2 {
        cpu = cpu.with_instruction_set(InstructionSet::Avx2);
    }
    let name = |case: &Case| format!("{} {}", case.kind, case.size);
    let mut cases = cases::all();
    cases.retain(|case| {
        options.cases.is_empty() || options.cases.iter().any(|part| name(case).contains(part))
    });
    if cases.is_empty() {
        let known: Vec<String> = cases::all().iter().map(name).collect();
        return Err(format!("no case has such a name; the cases are: {}", known.join(", ")).into());
    }

    let mut peers = Peers::start(&options.python, cpu.threads())?;
    let mark = |value: f64, goal: f64| {
        format!("{value:.2}{}", if value < goal { " (missed)" } else { "" })
    };
    println!(
        "f32, {} threads, {}, medians of {} rounds.\n",
        cpu.threads(),
        cpu.instruction_set(),
        options.rounds
    );
    println!("| Case | Best peer | Its ms | Our ms | Speed over it | Goal | With no schedule |");
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    let mut log_sum = 0.0;
    for case in &cases {
        let it = measure(case, &cpu, &mut peers, options)?;
        println!(
            "| {} | {} | {:.3} | {:.3} | {} | {:.1} | {} |",
            name(case),
            it.peer,
            it.peer_seconds * 1e3,
            it.seconds * 1e3,
            mark(it.speed, case.goal),
            case.goal,
            mark(it.unscheduled_speed, UNSCHEDULED_GOAL),
        );
        log_sum += it.speed.ln();
    }
    println!("\nGeometric mean: {}.", mark((log_sum / cases.len() as f64).exp(), MEAN_GOAL));

    let small = [random(&[4, 4], 1), random(&[4, 4], 2)];
    let tiny = time(cases::tiny, &cpu, &small, &mut random(&[4, 4], 3), options.seconds)?;
    println!(
        "A 4x4x4 matmul launch: {:.2} µs{}.",
        tiny * 1e6,
        if tiny < TINY_LAUNCH_GOAL { "" } else { " (missed)" }
    );
    Ok(())
}

fn measure(case: &Case, cpu: &Cpu, peers: &mut Peers, options: &Options) -> Fallible<Outcome> {
    let mut inputs: Vec<_> =
        case.shapes.iter().zip(1..).map(|(shape, seed)| random(shape, seed)).collect();
    let mut output = inputs.pop().ok_or("a case has an output")?;
    let mut names = Vec::new();
    for launch in case.launches {
        output.fill(f32::NAN);
        launch(cpu, &inputs, &mut output)?;
        names = peers.load(case.kind, &inputs, &output)?;
    }

    let mut outcomes = Vec::new();
    for peer in names {
        std::thread::sleep(SETTLE);
        let mut rounds = Vec::new();
        for _ in 0..options.rounds {
            let theirs = peers.time(&peer, options.seconds)?;
            let mut ours = |launch| time(launch, cpu, &inputs, &mut output, options.seconds);
            rounds.push(
                peers.paused(|| Ok([theirs, ours(case.launches[0])?, ours(case.launches[1])?]))?,
            );
        }
        let of =
            |figure: fn(&[f64; 3]) -> f64| median(&rounds.iter().map(figure).collect::<Vec<_>>());
        outcomes.push(Outcome {
            peer,
            peer_seconds: of(|round| round[0]),
            seconds: of(|round| round[1]),
            speed: of(|round| round[0] / round[1]),
            unscheduled_speed: of(|round| round[0] / round[2]),
        });
    }
    let unscheduled_speed =
        outcomes.iter().map(|it| it.unscheduled_speed).fold(f64::INFINITY, f64::min);
    let best = outcomes
        .into_iter()
        .min_by(|a, b| a.speed.total_cmp(&b.speed))
        .ok_or("a case has a peer")?;
    Ok(Outcome { unscheduled_speed, ..best })
}

/// The median seconds of a launch over about `seconds`, after warming up for a third of that.
fn time(
    launch: Launch,
    cpu: &Cpu,
    inputs: &[ArrayD<f32>],
    output: &mut ArrayD<f32>,
    seconds: f64,
) -> Fallible<f64> {
    let mut samples = Vec::new();
    for seconds in [seconds / 3.0, seconds] {
        samples.clear();
        let began = Instant::now();
        while samples.is_empty() || began.elapsed().as_secs_f64() < seconds {
            let start = Instant::now();
            launch(cpu, inputs, output)?;
            samples.push(start.elapsed().as_secs_f64());
        }
    }
    Ok(median(&samples))
}

fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// Uniform in `-1..1`, the same for the same `seed`.
fn random(shape: &[usize], seed: u64) -> ArrayD<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    ArrayD::from_shape_simple_fn(shape, || 2.0 * rng.f32() - 1.0)
}
