//! Drawn kernels that went through `#[kernel]` give what `reference` gives, on every device.

use tilewright::ndarray::{
    ArrayBase, ArrayViewD, ArrayViewMutD, Axis, IxDyn, RawData, ShapeBuilder, StrideShape,
};
use tilewright::{Cpu, Cuda, Device, Error, InstructionSet, Sim, Target};
use tilewright_draw::{Arguments, Drawn, Rng, Sizes, backend, parse};
use tilewright_ir::{Arg, AxisKind, Definition};
use tilewright_schedule::alternatives;

use crate::each_seed;

enum On<'a> {
    Device(&'a dyn Device),
    /// With these tile sizes.
    Reference(&'a [(&'a str, usize)]),
}

struct Compiled {
    seed: u64,
    source: &'static str,
    /// The tensors must be live, and borrowed by nothing else.
    run: unsafe fn(On<'_>, &[Arg]) -> Result<(), Error>,
}

#[allow(unused, clippy::all, reason = "no person would write these kernels")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "each relies on the contract of `run`")]
mod kernels {
    use tilewright::prelude::*;

    use super::{Compiled, On, scalar, view, view_mut};

    include!(concat!(env!("OUT_DIR"), "/compiled.rs"));
}

/// # Safety
///
/// `T` must be the argument's type.
unsafe fn scalar<T: Copy>(arg: &Arg) -> T {
    let Arg::Scalar(dtype, bits) = arg else { panic!("the argument is a tensor") };
    assert_eq!(dtype.bytes() as usize, size_of::<T>());
    let bytes = bits.to_le_bytes();
    // SAFETY: the caller's promise, and a `T` is no larger than they are.
    unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }
}

/// ndarray takes no negative stride, so `make` gets each axis forwards, and some are turned round.
fn described<T, S: RawData>(
    arg: &Arg,
    make: impl FnOnce(StrideShape<IxDyn>, *mut T) -> ArrayBase<S, IxDyn>,
) -> ArrayBase<S, IxDyn> {
    let tensor = arg.tensor().expect("the argument is a tensor");
    let lowest: i64 = tensor.axes().map(|(len, stride)| (len - 1).max(0) * stride.min(0)).sum();
    let start = std::ptr::with_exposed_provenance_mut::<T>(tensor.address as usize);
    let (shape, strides): (Vec<_>, Vec<_>) =
        tensor.axes().map(|(len, stride)| (len as usize, stride.unsigned_abs() as usize)).unzip();
    let mut view = make(shape.strides(strides), start.wrapping_offset(lowest as isize));
    for (axis, _) in tensor.axes().enumerate().filter(|(_, (_, stride))| *stride < 0) {
        view.invert_axis(Axis(axis));
    }
    view
}

unsafe fn view<'a, T>(arg: &Arg) -> ArrayViewD<'a, T> {
    // SAFETY: the contract of `Compiled::run`.
    described(arg, |shape, start| unsafe { ArrayViewD::from_shape_ptr(shape, start) })
}

unsafe fn view_mut<'a, T>(arg: &Arg) -> ArrayViewMutD<'a, T> {
    // SAFETY: the contract of `Compiled::run`, and an output does not overlap itself.
    described(arg, |shape, start| unsafe { ArrayViewMutD::from_shape_ptr(shape, start) })
}

/// The tile sizes that a launch gets on `target`, unless no schedule fits there.
fn sizes(definition: &Definition, target: Target, args: &[Arg]) -> Option<Vec<(String, usize)>> {
    let (_, launch) = definition.check_launch(&[], args).unwrap();
    let variant = &definition.variants[0];
    let found = alternatives(definition, variant, target, &backend).ok()?;
    let kernel = &found.iter().find(|it| launch.satisfies(&it.guards))?.kernel;
    let tiled = variant.kernel.axes.iter().filter(|(_, axis)| axis.kind != AxisKind::Whole);
    Some(tiled.map(|(id, axis)| (axis.name.clone(), kernel.size(id) as usize)).collect())
}

#[test]
fn on_every_device() {
    let first = kernels::ALL[0].seed;
    each_seed(first..first + kernels::ALL.len() as u64, |seed| {
        let Compiled { seed, source, run } = kernels::ALL[(seed - first) as usize];
        let (definition, rng) = (parse(source), &mut Rng::with_seed(seed));
        let drawn = Drawn::new(rng, Sizes::OfLoops);
        let levels = InstructionSet::ALL.iter().copied().filter(|&it| it <= InstructionSet::best());
        let cpus = levels.map(|level| Cpu::new().with_threads(3).with_instruction_set(level));
        let mut devices = Vec::from_iter(cpus.map(|cpu| Box::new(cpu) as Box<dyn Device>));
        devices.push(Box::new(Sim::new(Target::TRAINIUM)));
        devices.push(Box::new(Cuda::emulated(Target::A100).unwrap_or_else(|it| panic!("{it}"))));

        for (budget, is_plain) in [(100_000, true), (20_000, false), (5_000, false)] {
            let extents = drawn.extents(rng, budget);
            let signature = &definition.variants[0].kernel.signature;
            let mut arguments = Arguments::new(rng, signature, &extents, is_plain);
            let args = arguments.on_host();
            let after = |on| {
                let mut arguments = arguments.clone();
                // SAFETY: nothing else uses this copy.
                unsafe { run(on, &arguments.on_host()) }
                    .map(|()| arguments)
                    .map_err(|it| it.to_string())
            };
            for device in &devices {
                let Some(sizes) = sizes(&definition, device.target(), &args) else { continue };
                let sizes = Vec::from_iter(sizes.iter().map(|(name, size)| (name.as_str(), *size)));
                let mut expected = arguments.clone();
                // SAFETY: nothing else uses this copy.
                unsafe { run(On::Reference(&sizes), &expected.on_host()) }.unwrap();
                if let Err(failure) = after(On::Device(device)).and_then(|it| it.compare(&expected))
                {
                    panic!("{source}\nOn {device:?} with {extents:?}, {failure}");
                }
            }
        }
    });
}
