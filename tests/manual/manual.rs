//! The code of the README and the manual, as `build.rs` gathers it.

// A page shows calls without using their results.
#![allow(unused, clippy::all)]

use tilewright::ndarray::prelude::*;
use tilewright::prelude::*;
use tilewright_kernels::{matmul, rms_norm};

type Outcome = Result<(), Box<dyn std::error::Error>>;

include!(concat!(env!("OUT_DIR"), "/blocks.rs"));
