//! Times a kernel from a source file, beside the cost model's prediction.

use std::thread;

use cargo_tilewright::Timer;
use tilewright::Cuda;
use tilewright_cuda::device::Gpu;
use tilewright_tests::Outcome;

use crate::options::{KernelFile, Options};
use crate::timing::{duration, is_emulated};

pub fn name(KernelFile { file, kernel, set }: &KernelFile) -> String {
    let with = if set.is_empty() { String::new() } else { format!(" with {}", set.join(",")) };
    format!("time::{kernel} of {file:?}{with}").replace(char::is_control, " ")
}

/// Fails if the file, the kernel or the sizes are wrong.
pub fn check(options: &Options, file: &KernelFile) -> Outcome {
    with_timer(options, file, |_| Ok(()))
}

pub fn time(options: &Options, file: &KernelFile, gpu: &Cuda) -> Outcome<String> {
    with_timer(options, file, |timer| {
        let (seconds, is_compared) = timer.measure()?;
        let measured = Some(seconds).filter(|_| !is_emulated(gpu.card()));
        let unchecked = if is_compared { "" } else { "; too large to check its results" };
        Ok(describe(measured, timer.predicted) + unchecked)
    })
}

fn describe(measured: Option<f64>, predicted: f64) -> String {
    let prediction = format!("predicted {}", duration(predicted));
    measured.map_or(format!("not measured; {prediction}"), |it| {
        format!(
            "measured {}; {prediction}; {:.2} times the prediction",
            duration(it),
            it / predicted
        )
    })
}

fn with_timer<T: Send>(
    options: &Options,
    KernelFile { file, kernel, set }: &KernelFile,
    work: impl FnOnce(Timer) -> Outcome<T> + Send,
) -> Outcome<T> {
    let work = || work(Timer::new(file, kernel, set, &Gpu::open(options.gpu)?)?);
    thread::scope(|scope| {
        let thread =
            thread::Builder::new().stack_size(Timer::STACK_BYTES).spawn_scoped(scope, work);
        thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_measured_time_stands_beside_the_predicted_one() {
        let line = "measured 1.200 ms; predicted 800.00 µs; 1.50 times the prediction";
        assert_eq!(super::describe(Some(1.2e-3), 0.8e-3), line);
    }
}
