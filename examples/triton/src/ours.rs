//! Compiles our kernel of a row, and runs it on the emulator with Triton's inputs.

use std::array::from_fn;
use std::path::Path as FilePath;

use half::f16;
use tilewright_cuda::Entry;
use tilewright_cuda::nvrtc::Nvrtc;
use tilewright_emulator::{Counters, Device, Launch, Module};
use tilewright_gpu::{Facts, check};
use tilewright_ir::{Arg, Binding, DType, Target, TensorDesc};
use tilewright_schedule::{alternatives, check_written};
use tilewright_syntax::SourceFile;

use crate::rows::Row;
use crate::sass::Result;

/// The error that Triton's cases may have, in the 2-norm.
const TOLERANCE: f64 = 1e-3;

/// An entry point that has run, and given the expected values.
pub struct Ran {
    pub ptx: String,
    pub entry: String,
    pub threads: u32,
    pub shared_bytes: u32,
    pub counters: Counters,
}

fn row_major(address: u64, dtype: DType, shape: &[i64]) -> Arg {
    let len = |axis: usize| shape.get(axis).copied().unwrap_or(0);
    let stride = |axis: usize| shape.iter().skip(axis + 1).product();
    let (rank, [shape, strides]) = (shape.len(), [from_fn(len), from_fn(stride)]);
    Arg::Tensor(TensorDesc { address, dtype, rank, shape, strides })
}

/// Runs `row` on the tensors in the folder `case`. If it `is_general`, by the code for any strides.
pub fn run(row: &Row, is_general: bool, target: Target, case: &FilePath) -> Result<Ran> {
    let Row { options, steps, kernel, architecture, .. } = row;
    let source =
        format!("#[kernel({options})] #[schedule(target = sm_{architecture}, {steps})] {kernel}");
    let definition = SourceFile::read(&source)?.parse(0)?.definition;
    check_written(&definition, &check)?;
    let variant = &definition.variants[0];
    let scheduled = alternatives(&definition, variant, target, &check)?.remove(0);

    let read = |place: usize| std::fs::read(case.join(format!("tensor{place}.bin")));
    let (mut device, inputs) = (Device::new(), row.shapes.len() - 1);
    let expected = read(inputs)?;
    let mut addresses = Vec::new();
    for place in 0..inputs {
        addresses.push(device.upload(&read(place)?)?);
    }
    let Binding::Type(dtype) = variant.bindings[0].1 else {
        return Err("`T` must come first".into());
    };
    let mut found = vec![0; expected.len() / 8 * dtype.bytes() as usize];
    addresses.push(device.alloc(found.len() as u64)?);
    let args: Vec<Arg> =
        addresses.iter().zip(&row.shapes).map(|(&at, shape)| row_major(at, dtype, shape)).collect();
    let (_, launch) = definition.check_launch(&[dtype], &args)?;
    let entry = match is_general {
        true => {
            Entry::for_facts(&definition, &scheduled, &Facts::general(&scheduled.kernel.signature))?
        }
        false => Entry::for_launch(&definition, &scheduled, &launch)?,
    };
    std::fs::write(case.join(format!("{}.cu", entry.name())), entry.source())?;
    let nvrtc = Nvrtc::for_architecture(*architecture)?;
    let ptx = nvrtc.compile("kernel.cu", &entry.source(), *architecture)?.ptx;
    let (threads, shared_bytes) = (entry.threads(), entry.shared_bytes());
    let grid = entry.grid(&launch).ok_or("there is nothing to launch")?;
    let shape = Launch { shared_bytes, ..Launch::new(grid, [threads, 1, 1]) };
    let arguments = entry.arguments(&launch, 0).for_emulator()?;
    let counters = device.launch(&Module::parse(&ptx)?, entry.name(), &shape, &arguments)?;

    device.read(addresses[inputs], &mut found)?;
    let found = found.chunks(dtype.bytes() as usize).map(|bytes| match *bytes {
        [low, high] => f16::from_le_bytes([low, high]).to_f64(),
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
        _ => f64::NAN,
    });
    let expected = expected.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
    let squares =
        found.zip(expected).map(|(found, wanted)| ((found - wanted).powi(2), wanted.powi(2)));
    let (error, norm) = squares.fold((0.0, 0.0), |sum, next| (sum.0 + next.0, sum.1 + next.1));
    let error = (error / norm).sqrt();
    if error.is_nan() || error > TOLERANCE {
        return Err(format!("our result is off by {error:.1e}").into());
    }
    Ok(Ran { ptx, entry: entry.name().to_owned(), threads, shared_bytes, counters })
}
