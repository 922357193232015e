//! Measures candidates on this processor or on a card. A machine's speed drifts, so the candidates
//! take turns, and each is compared with the others of the same round.

mod cpu;
mod device;
mod gpu;
mod toolchain;

use std::collections::HashMap;
use std::sync::Arc;

use tilewright_cuda::device::Gpu;
use tilewright_ir::{Machine, Target};
use tilewright_schedule::Scheduled;

use self::device::Device;
use super::data::Data;
use super::task::{Task, fingerprint};

/// A sample repeats its launch until it takes about this long.
const SAMPLE_SECONDS: f64 = 0.002;
const MOST_LAUNCHES: f64 = 64.0;
/// The turns that each candidate gets in a search, and each finalist after it.
const ROUNDS: [usize; 2] = [7, 151];
/// No round starts once the first three have taken this many seconds for each program.
const PATIENCE: [f64; 2] = [0.5, 3.0];
/// A candidate this many times slower than the fastest of its batch gets no further turns.
const FAR_BEHIND: f64 = 2.0;

pub struct Stopwatch {
    device: Box<dyn Device>,
    loaded: HashMap<u64, Result<usize, String>>,
    /// A program that is timed with every batch, and its first time. A machine's speed drifts, and
    /// scores are scaled to undo that.
    anchor: Option<(usize, f64)>,
}

impl Stopwatch {
    /// Whether this machine can run `target`.
    pub fn is_present(target: Target) -> bool {
        target == Target::CPU || target.gpu().is_some() && gpu::find(target).is_ok()
    }

    /// For the processor, or a card that runs the task's target. The error says why there is none.
    pub fn open(task: &Task) -> Result<Self, String> {
        let device: Box<dyn Device> = match task.target.machine() {
            Machine::Cpu if task.target == Target::CPU => Box::new(cpu::Cpu::new(task)?),
            Machine::Gpu(_) => return Self::on_card(task, &gpu::find(task.target)?),
            _ => return Err(format!("nothing here can run {}", task.target)),
        };
        Ok(Self { device, loaded: HashMap::new(), anchor: None })
    }

    /// For a card that runs the task's target.
    pub fn on_card(task: &Task, gpu: &Arc<Gpu>) -> Result<Self, String> {
        let device = Box::new(gpu::Card::open(task, gpu)?);
        Ok(Self { device, loaded: HashMap::new(), anchor: None })
    }

    pub fn name(&self) -> String {
        self.device.name()
    }

    fn load(&mut self, programs: &[&Scheduled]) -> Result<Vec<Result<usize, String>>, String> {
        let mut new = programs.to_vec();
        new.retain(|it| !self.loaded.contains_key(&fingerprint(it)));
        if !new.is_empty() {
            self.loaded.extend(new.iter().map(|it| fingerprint(it)).zip(self.device.load(&new)?));
        }
        Ok(programs.iter().map(|it| self.loaded[&fingerprint(it)].clone()).collect())
    }

    /// The seconds of each of a search's `programs`, or why it cannot run.
    pub fn score(&mut self, programs: &[&Scheduled]) -> Result<Vec<Result<f64, String>>, String> {
        let loaded = self.load(programs)?;
        let mut places = Vec::from_iter(loaded.iter().flatten().copied());
        if places.is_empty() {
            return Ok(loaded.into_iter().map(|it| it.map(|_| 0.0)).collect());
        }
        places.extend(self.anchor.map(|(place, _)| place));
        let seconds = self.take_turns(&places, false)?;
        let drift = self.anchor.map_or(1.0, |(place, first)| first / seconds[&place]);
        let fastest = seconds.iter().min_by(|a, b| a.1.total_cmp(b.1));
        // A new anchor for each batch would be the luckiest of it, and scores would creep down.
        self.anchor = self.anchor.or(fastest.map(|(&place, &seconds)| (place, seconds)));
        Ok(loaded.into_iter().map(|it| it.map(|place| seconds[&place] * drift)).collect())
    }

    /// The seconds of each finalist, from many more turns.
    pub fn compare(&mut self, programs: &[&Scheduled]) -> Result<Vec<f64>, String> {
        let places = self.load(programs)?.into_iter().collect::<Result<Vec<_>, _>>()?;
        let seconds = self.take_turns(&places, true)?;
        Ok(places.iter().map(|place| seconds[place]).collect())
    }

    pub fn run(&mut self, scheduled: &Scheduled, data: &mut Data) -> Result<(), String> {
        let place = self.load(&[scheduled])?.remove(0)?;
        self.device.run(place, data)
    }

    /// The seconds of each program, from samples that are taken in rounds.
    fn take_turns(
        &mut self,
        places: &[usize],
        is_final: bool,
    ) -> Result<HashMap<usize, f64>, String> {
        let mut samples = Vec::new();
        for place in tilewright_ir::words::distinct(places.iter().copied()) {
            let launches = (SAMPLE_SECONDS / self.device.time(place, 1)?).clamp(1.0, MOST_LAUNCHES);
            samples.push((place, launches as u32, Vec::<f64>::new()));
        }
        let least = |times: &[f64]| times.iter().copied().fold(f64::INFINITY, f64::min);
        let patience = PATIENCE[usize::from(is_final)] * samples.len() as f64;
        let started = std::time::Instant::now();
        for round in 0..ROUNDS[usize::from(is_final)] {
            if round >= 3 && started.elapsed().as_secs_f64() > patience {
                break;
            }
            let fastest = least(&Vec::from_iter(samples.iter().map(|it| least(&it.2))));
            for (place, launches, times) in &mut samples {
                let is_anchor = self.anchor.is_some_and(|(anchor, _)| anchor == *place);
                if round < 2 || is_anchor || least(times) < FAR_BEHIND * fastest {
                    times.push(self.device.time(*place, *launches)? / f64::from(*launches));
                }
            }
        }
        let (places, times): (Vec<_>, Vec<_>) = samples.into_iter().map(|it| (it.0, it.2)).unzip();
        Ok(places.into_iter().zip(paired(&times)).collect())
    }
}

/// The time of each program, given its samples by round. A machine's speed drifts more between
/// rounds than within one, so each is compared with the fastest's in the same round. That one gets
/// its lower quartile, since noise only ever adds time.
fn paired(samples: &[Vec<f64>]) -> Vec<f64> {
    let quantile = |mut values: Vec<f64>, nth: usize| {
        values.sort_by(f64::total_cmp);
        values[values.len() / nth]
    };
    let quartiles = samples.iter().map(|times| (quantile(times.clone(), 4), times));
    let Some((least, fastest)) = quartiles.min_by(|a, b| a.0.total_cmp(&b.0)) else {
        return Vec::new();
    };
    let ratios =
        |times: &Vec<f64>| times.iter().zip(fastest).map(|(own, best)| own / best).collect();
    samples.iter().map(|times| least * quantile(ratios(times), 2)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_lucky_moment_does_not_make_the_slower_program_win() {
        let (quick, lucky) = (vec![8.0, 4.0, 8.0, 8.0, 8.0], vec![3.0, 5.0, 10.0, 10.0, 10.0]);
        let times = super::paired(&[quick, lucky, vec![30.0, 50.0]]);
        assert!(times[0] < times[1] && times[1] < times[2], "{times:?}");
    }
}
