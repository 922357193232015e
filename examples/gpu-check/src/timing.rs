//! Times a kernel in turn with what it is compared with.

use std::time::Instant;

use tilewright::ndarray::{Array, Dimension, ShapeBuilder};
use tilewright::prelude::*;
use tilewright_tests::Outcome;

/// Each side runs this many batches, in turn with the others.
pub const ROUNDS: usize = 5;
/// A batch grows until it takes this long, so that starting and waiting for it hardly count.
pub const BATCH_SECONDS: f64 = 0.1;
const MOST_LAUNCHES: u32 = 1 << 12;

/// Runs that many launches, and waits for them.
pub type Batch<'a> = Box<dyn FnMut(u32) -> Outcome + 'a>;

/// What one launch does.
#[derive(Clone, Copy)]
pub enum Work {
    Flops(f64),
    Bytes(f64),
}

/// A kernel of ours and its peer, both of which were right.
pub struct Comparison {
    pub work: Work,
    pub peer: String,
    /// Our speed over the peer's, on an H100.
    pub goal: Option<f64>,
    pub seconds: Seconds,
}

impl Comparison {
    /// For the report. An emulated card's times would mean nothing.
    pub fn describe(&self, is_emulated: bool) -> String {
        let Self { work, peer, goal, seconds: Seconds { ours, theirs } } = self;
        let show = |seconds: f64| match *work {
            _ if is_emulated => "right".to_owned(),
            Work::Flops(it) => format!("{}, {:.1} TFLOP/s", duration(seconds), it / seconds / 1e12),
            Work::Bytes(it) => format!("{}, {:.0} GB/s", duration(seconds), it / seconds / 1e9),
        };
        let of_peer = theirs.map_or("not run".to_owned(), show);
        let mut text = format!("Tilewright {}; {peer} {of_peer}", show(*ours));
        if let Some(speed) = theirs.filter(|_| !is_emulated).map(|theirs| theirs / ours) {
            text += &format!("; {speed:.2} times its speed");
            if let Some(goal) = *goal {
                let verdict = if speed >= goal { "meets" } else { "misses" };
                text += &format!(", which {verdict} the H100's goal of {goal:.1}");
            }
        }
        text
    }
}

pub fn is_emulated(card: &tilewright::Card) -> bool {
    card.name.starts_with("Emulated")
}

pub fn duration(seconds: f64) -> String {
    match seconds < 1e-3 {
        true => format!("{:.2} µs", seconds * 1e6),
        false => format!("{:.3} ms", seconds * 1e3),
    }
}

/// The median time of one launch.
pub struct Seconds {
    pub ours: f64,
    /// Of the fastest peer, if any ran.
    pub theirs: Option<f64>,
}

/// The batches of a kernel of ours.
pub fn launches<'a>(
    gpu: &'a Cuda,
    mut launch: impl FnMut() -> Result<(), Error> + 'a,
) -> Batch<'a> {
    Box::new(move |times| {
        (0..times).try_for_each(|_| launch())?;
        Ok(gpu.synchronize()?)
    })
}

/// Values from -1 to 1. A GPU draws less power on zeros, and so runs faster.
pub fn random<T: Float, D: Dimension>(shape: impl ShapeBuilder<Dim = D>, seed: u64) -> Array<T, D> {
    let mut rng = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || T::from_f64(2.0 * rng.f64() - 1.0))
}

/// An error that names `who` and the place, unless the two values are that close.
pub fn expect(who: &str, at: &[usize], [found, expected]: [f64; 2], tolerance: f64) -> Outcome {
    if found.is_nan() || (found - expected).abs() > tolerance {
        return Err(format!("{who} gave {found} at {at:?}, not {expected}").into());
    }
    Ok(())
}

/// The sides take turns, so that heat slows all alike.
pub fn time_in_turn<'a>(
    ours: Batch<'a>,
    peers: impl IntoIterator<Item = Batch<'a>>,
) -> Outcome<Seconds> {
    let time = |batch: &mut Batch<'_>, launches| {
        let start = Instant::now();
        batch(launches).map(|()| start.elapsed().as_secs_f64())
    };
    let mut sides = Vec::new();
    for mut batch in [ours].into_iter().chain(peers) {
        // The first launch compiles or loads the kernel.
        batch(1)?;
        let mut launches = 1;
        while launches < MOST_LAUNCHES && time(&mut batch, launches)? < BATCH_SECONDS {
            launches *= 2;
        }
        sides.push((batch, launches, [0.0; ROUNDS]));
    }
    for round in 0..ROUNDS {
        for (batch, launches, times) in &mut sides {
            times[round] = time(batch, *launches)? / f64::from(*launches);
        }
    }
    let mut medians = sides.into_iter().map(|(.., mut times)| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    let ours = medians.next().expect("our side comes first");
    Ok(Seconds { ours, theirs: medians.min_by(f64::total_cmp) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comparison_gives_rates_and_their_ratio() {
        let (seconds, peer) = (Seconds { ours: 0.002, theirs: Some(0.0005) }, "cuBLAS".to_owned());
        assert_eq!(
            Comparison { work: Work::Flops(2e9), peer, goal: Some(0.9), seconds }.describe(false),
            "Tilewright 2.000 ms, 1.0 TFLOP/s; cuBLAS 500.00 µs, 4.0 TFLOP/s; \
             0.25 times its speed, which misses the H100's goal of 0.9"
        );
    }
}
