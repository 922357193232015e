//! Checks that a finalist gives the results of the kernel as written. Both run on the same small
//! random launches, on `Sim` and on the device that timed them.

use tilewright_cpu::scalar::raw;
use tilewright_ir::{AxisKind, DType, ParamId, Schedule, Target, WriteMode, words};
use tilewright_model::Problem;
use tilewright_schedule::steps::MENU;
use tilewright_schedule::{Scheduled, apply};

use super::data::{Data, POISON, is_written_by};
use super::score::Stopwatch;
use super::task::Task;
use super::{ragged, workers};

/// The tile sizes of the original kernel, which are small and odd as those of `reference` are.
const ODD_SIZES: [u32; 3] = [7, 11, 13];

/// Why a finalist is dropped, or else why none can be trusted.
pub enum Failed {
    Finalist(String),
    Search(String),
}

impl From<String> for Failed {
    fn from(message: String) -> Self {
        Self::Search(message)
    }
}

/// Runs `scheduled` and the original kernel on the same ragged input, on `Sim` and on the `device`.
/// Gives a sentence on what was compared, unless no launch is small enough.
pub fn compare(
    task: &Task,
    scheduled: &Scheduled,
    mut device: Option<&mut Stopwatch>,
) -> Result<Option<String>, Failed> {
    let original = only_tiled(task, &|place, _| Some(ODD_SIZES[place % ODD_SIZES.len()]))?;
    let (launches, tolerance) = (ragged::launches(task, scheduled), tolerance(scheduled));
    let results = workers::map(&launches, |(_, problem)| {
        [&original, scheduled].map(|program| simulate(task, program, problem))
    });
    for ((values, problem), [expected, simulated]) in launches.iter().zip(results) {
        let shape = words::list(values.iter().map(|(name, value)| format!("{name} = {value}")));
        let at =
            |what: String| if shape.is_empty() { what } else { format!("with {shape}, {what}") };
        let expected =
            expected.map_err(|fault| at(format!("the kernel as written fails: {fault}")))?;
        let differs = |found: &Data| difference(task, &expected, found, tolerance);
        let simulated = simulated.map_err(|fault| Failed::Finalist(at(fault)))?;
        if let Some(wrong) = differs(&simulated) {
            let sized = &scheduled.kernel.axes;
            let size = |_, name: &str| sized.iter().find(|(_, it)| it.name == name)?.1.size;
            let retiled = simulate(task, &only_tiled(task, &size)?, problem)?;
            return Err(match differs(&retiled) {
                None => Failed::Finalist(at(wrong)),
                Some(wrong) => {
                    let help = match wrong.contains("NaN") {
                        true => {
                            "a tile may be wholly masked, and `-inf - -inf` is NaN; start a running \
                                 maximum at `f32::MIN`"
                        }
                        false => {
                            "combine each reduction across tiles, and keep `start`, `end` and `len` \
                                  out of results"
                        }
                    };
                    Failed::Search(format!(
                        "the results of `{}` depend on its tile sizes, so it cannot be tuned: {}\nhelp: {help}",
                        task.definition.name,
                        at(wrong)
                    ))
                }
            });
        }
        if let Some(device) = device.as_deref_mut() {
            let mut found = Data::random(task, problem)?;
            device.run(scheduled, &mut found).map_err(|fault| Failed::Finalist(at(fault)))?;
            if let Some(wrong) = differs(&found) {
                return Err(Failed::Finalist(at(format!("on {}, {wrong}", device.name()))));
            }
        }
    }
    let devices = words::list(["`Sim`".to_owned()].into_iter().chain(device.map(|it| it.name())));
    let count = match launches.len() {
        0 => return Ok(None),
        1 => "one random launch".to_owned(),
        count => format!("{count} ragged random launches"),
    };
    Ok(Some(format!("On {devices}, it gave the original kernel's results for {count}.")))
}

/// The kernel with no step but the tile sizes that `size` gives, by place and name.
fn only_tiled(task: &Task, size: &dyn Fn(usize, &str) -> Option<u32>) -> Result<Scheduled, String> {
    let mut kernel = task.kernel().clone();
    for (place, axis) in kernel.live_axes().into_iter().enumerate() {
        let axis = &mut kernel.axes[axis];
        if axis.kind != AxisKind::Whole {
            axis.size = size(place, &axis.name);
        }
    }
    let applied =
        apply(&kernel, &Schedule::default(), Target::CPU, &|_| Ok(Vec::new()), &mut |_| ());
    applied.map_err(|refusal| format!("the kernel as written cannot be simulated: {refusal}"))
}

fn simulate(task: &Task, scheduled: &Scheduled, problem: &Problem) -> Result<Data, String> {
    let mut data = Data::random(task, problem)?;
    // SAFETY: the launch has passed the checks of this signature, and borrows its tensors.
    let ran = unsafe { tilewright_sim::run(scheduled, &data.launch(task)?) };
    ran.map(|()| data).map_err(|fault| fault.message)
}

/// The share of a typical value by which rounding and the order of sums may move a result.
fn tolerance(scheduled: &Scheduled) -> f64 {
    let of_type = scheduled.kernel.values.iter().map(|(_, value)| match value.ty.dtype {
        DType::BF16 => 4e-2,
        DType::F16 => 5e-3,
        DType::F32 => 1e-4,
        _ => 1e-10,
    });
    let is_loose = MENU.iter().any(|it| it.loses_accuracy && scheduled.step(it.name).is_some());
    of_type.fold(if is_loose { 1e-2 } else { 0.0 }, f64::max)
}

/// The first element that differs, in words.
fn difference(task: &Task, expected: &Data, found: &Data, tolerance: f64) -> Option<String> {
    let in_tensor = |tensor: ParamId| {
        let param = &task.kernel().signature.params[tensor];
        let (width, widen) = (param.dtype.bytes() as usize, raw::cast(param.dtype, DType::F64));
        let number = |bytes: &[u8]| {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            f64::from_bits(widen(bits, 0, 0))
        };
        let shape = expected.shape(tensor);
        let [expected, found] =
            [expected, found].map(|data| data.bytes(tensor).chunks_exact(width));
        let finite = expected.clone().map(number).filter(|it| it.is_finite());
        let typical = finite.clone().map(f64::abs).sum::<f64>() / finite.count().max(1) as f64;
        let is_unwritten = |bytes: &[u8]| bytes.iter().all(|&byte| byte == POISON);
        // Of the values that a scatter sends to one element, any may win.
        let any_may_win = is_written_by(task, tensor, WriteMode::Scatter);
        let agree = |a: &[u8], b: &[u8]| {
            let (x, y) = (number(a), number(b));
            let is_close = x.is_finite() && (x - y).abs() <= tolerance * (x.abs() + typical);
            let is_alike = param.dtype.is_float() && (is_close || x.is_nan() && y.is_nan());
            a == b || is_unwritten(a) == is_unwritten(b) && (is_alike || any_may_win)
        };
        let (place, (a, b)) = expected.zip(found).enumerate().find(|(_, (a, b))| !agree(a, b))?;
        let show = |bytes| match is_unwritten(bytes) {
            true => "left unwritten".to_owned(),
            false => (number(bytes) as f32).to_string(),
        };
        let index = (0..shape.len()).map(|axis| {
            let stride: i64 = shape[axis + 1..].iter().product();
            place as i64 / stride % shape[axis]
        });
        Some(format!(
            "`{}{:?}` is {}, and not {}",
            param.name,
            Vec::from_iter(index),
            show(b),
            show(a)
        ))
    };
    let params = task.kernel().signature.params.iter();
    params.filter(|(_, param)| param.is_mutable()).find_map(|(tensor, _)| in_tensor(tensor))
}
