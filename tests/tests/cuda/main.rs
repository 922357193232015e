//! The `Cuda` device itself. `tests/cases.rs` checks what kernels compute on it.

mod behaviour;
mod borrowed;
mod driver;
mod emulated;
mod faulty;
mod feature;

use tilewright::ndarray::array;
use tilewright::{Cuda, Error};

/// A first launch, which needs NVRTC.
fn launch(gpu: Result<Cuda, Error>) -> Result<(), Error> {
    tilewright_kernels::saxpy(&gpu.unwrap(), 1.0f32, &array![1.0], &mut array![1.0])
}

/// Asserts that `result` is an error whose message has each of `parts`.
#[track_caller]
fn assert_says<T>(result: Result<T, Error>, parts: &[&str]) {
    let message = result.err().expect("it fails").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}
