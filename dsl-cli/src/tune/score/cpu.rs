//! Times candidates on this processor. The Rust that the macro would generate is compiled into
//! libraries, which are loaded into this process.

use std::fmt::Write;
use std::time::Instant;

use libloading::Library;
use tilewright_cpu::runtime::InstructionSet;
use tilewright_ir::{Arg, Launch, ParamId};
use tilewright_schedule::Scheduled;

use super::device::Device;
use super::toolchain::Toolchain;
use crate::tune::data::{Data, is_input};
use crate::tune::task::Task;
use crate::tune::workers;

/// The signature of `run` in the harness.
type Run = unsafe extern "C" fn(usize, usize, *const i64, usize) -> bool;

/// Each library keeps a pool of threads, so a batch makes no more than this many.
const MOST_LIBRARIES: usize = 8;

pub struct Cpu {
    task: Task,
    toolchain: Toolchain,
    programs: Vec<(Run, usize)>,
    data: Data,
    /// What each tensor that is changed in place held at first. Left alone, it would drift to
    /// infinities or subnormals, which have other speeds.
    originals: Vec<(ParamId, Vec<u8>)>,
}

impl Cpu {
    pub fn new(task: &Task) -> Result<Self, String> {
        let data = Data::random(task, &task.problem)?;
        let tensors = task.kernel().signature.params.ids();
        let in_place = tensors.filter(|&it| task.kernel().writes(it) && is_input(task, it));
        let originals = in_place.map(|it| (it, data.bytes(it).to_vec())).collect();
        let (task, toolchain) = (task.clone(), Toolchain::prepare()?);
        Ok(Self { task, toolchain, programs: Vec::new(), data, originals })
    }

    fn source(&self, programs: &[&Scheduled]) -> String {
        let mut text = include_str!("harness.rs.txt").to_owned();
        let params = &self.task.kernel().signature.params;
        let kinds = params.iter().map(|(_, it)| {
            format!("(DType::{:?}, {:?}),", it.dtype, it.is_tensor().then(|| it.shape().len()))
        });
        let codes = (0..programs.len()).map(|place| format!("program_{place}::CODE,"));
        let (count, kinds, codes) =
            (params.len(), String::from_iter(kinds), String::from_iter(codes));
        _ = writeln!(text, "const PARAMS: [(DType, Option<usize>); {count}] = [{kinds}];");
        _ = writeln!(text, "const PROGRAMS: &[Code] = &[{codes}];");
        for (place, scheduled) in programs.iter().enumerate() {
            let items = tilewright_cpu::emit::rust(scheduled, "tilewright_cpu::runtime");
            _ = writeln!(text, "mod program_{place} {{\n{items}}}");
        }
        text
    }
}

/// A launch as plain words, since Rust fixes no layout between two builds.
fn encode(launch: &Launch<'_>) -> Vec<i64> {
    let mut words = launch.extents.to_vec();
    words.extend(launch.grid.iter().flat_map(|&(lo, hi)| [lo, hi]));
    for arg in launch.args {
        match *arg {
            Arg::Scalar(_, bits) => words.push(bits as i64),
            Arg::Tensor(it) => {
                words.extend([&[it.address as i64][..], &it.shape, &it.strides].concat())
            }
        }
    }
    words
}

/// Runs a loaded program that many times, and gives their seconds.
fn launch(
    (run, place): (Run, usize),
    task: &Task,
    data: &mut Data,
    times: u32,
) -> Result<f64, String> {
    let (words, started) = (encode(&data.launch(task)?), Instant::now());
    // SAFETY: the launch has passed the checks of the kernel that this code was emitted for, which
    // was proven and has no guards that the data breaks. `data` is borrowed throughout.
    let ran =
        (0..times).all(|_| unsafe { run(place, workers::cores(), words.as_ptr(), words.len()) });
    let lack = || "there is no room for the workspace of `split_reduction`".to_owned();
    ran.then(|| started.elapsed().as_secs_f64()).ok_or_else(lack)
}

impl Device for Cpu {
    fn name(&self) -> String {
        format!("this processor ({}, {} threads)", InstructionSet::best(), workers::cores())
    }

    fn load(&mut self, programs: &[&Scheduled]) -> Result<Vec<Result<usize, String>>, String> {
        let each = programs.len().div_ceil(workers::cores().min(MOST_LIBRARIES));
        let groups = Vec::from_iter(programs.chunks(each));
        let built = workers::map(&groups, |group| self.toolchain.compile(&self.source(group)));
        let first = self.programs.len();
        for (group, path) in groups.iter().zip(built) {
            // SAFETY: the library is the harness, which runs nothing on loading and has this `run`.
            // It is never unloaded, as its threads outlive each launch.
            let run = unsafe {
                Library::new(path?)
                    .and_then(|it| Box::leak(Box::new(it)).get::<Run>(b"run").map(|run| *run))
            };
            let run =
                run.map_err(|error| format!("cannot load the compiled candidates: {error}"))?;
            self.programs.extend((0..group.len()).map(|place| (run, place)));
        }
        Ok((first..self.programs.len()).map(Ok).collect())
    }

    fn time(&mut self, program: usize, launches: u32) -> Result<f64, String> {
        for (tensor, bytes) in &self.originals {
            self.data.bytes_mut(*tensor).copy_from_slice(bytes);
        }
        let mut time = |times| launch(self.programs[program], &self.task, &mut self.data, times);
        // One launch wakes this library's threads, and leaves the caches as its own schedule does.
        time(1).and_then(|_| time(launches))
    }

    fn run(&mut self, program: usize, data: &mut Data) -> Result<(), String> {
        launch(self.programs[program], &self.task, data, 1).map(drop)
    }
}
