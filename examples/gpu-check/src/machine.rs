//! What the machine has: its card, its driver and an NVRTC that suits them.

use std::hash::{DefaultHasher, Hasher};
use std::{env, fs};

use tilewright::{Card, Cuda, Device};
use tilewright_cuda::device::Gpu;
use tilewright_cuda::nvrtc::{Nvrtc, PATH_VARIABLE};
use tilewright_llama::Config;
use tilewright_tests::Outcome;

use crate::attention::Triton;
use crate::child::{Answer, Launcher};
use crate::driver::Context;
use crate::options::{Command, Options};
use crate::timing::is_emulated;
use crate::{kernel_file, places};

/// The lines that head the report. This leaves the `launcher` with an NVRTC that works.
pub fn survey(launcher: &mut Launcher) -> Outcome<String> {
    let mut reasons = Vec::new();
    for nvrtc in places::of_nvrtc() {
        launcher.nvrtc = nvrtc;
        match launcher.start(None)?.wait()? {
            Answer::Passed(lines) => {
                // Another build's results say nothing of this one.
                let mut build = DefaultHasher::new();
                build.write(&fs::read(&launcher.program)?);
                let (version, build) = (env!("CARGO_PKG_VERSION"), build.finish());
                return Ok(format!("{lines}- Tilewright: {version}, build {build:016x}\n"));
            }
            Answer::NoCompiler(why) => reasons.push(why),
            Answer::Failed(why) | Answer::NoCard(why) => return Err(why.into()),
        }
    }
    Err(reasons.swap_remove(0).into())
}

/// The survey's own process. It also refuses bad options, before any case is blamed for them.
pub fn examine(options: &Options, gpu: &Cuda) -> Answer {
    let nvrtc = match working_nvrtc(options) {
        Ok(nvrtc) => nvrtc,
        Err(why) => return Answer::NoCompiler(format!("{why}\n\n{}", what_to_bring(gpu.card()))),
    };
    match check_options(options) {
        Ok(()) => Answer::Passed(describe(gpu, nvrtc)),
        Err(why) => Answer::Failed(why.to_string()),
    }
}

/// Those of `--triton`, or else any in the bundle that suit the card.
pub fn tritons(options: &Options, context: &Context) -> Outcome<Vec<Triton>> {
    match &options.triton {
        Some(folder) => Triton::load_all(context, folder),
        None => Ok(Triton::load_all(context, &places::in_bundle("triton")).unwrap_or_default()),
    }
}

/// One that lacks its builtins loads, and then compiles nothing.
fn working_nvrtc(options: &Options) -> Outcome<&'static Nvrtc> {
    let gpu = Gpu::open(options.gpu)?;
    let nvrtc = gpu.compiler()?;
    nvrtc.compile("empty.cu", "__global__ void empty() {}", gpu.card().architecture)?;
    Ok(nvrtc)
}

fn what_to_bring(card: &Card) -> String {
    let takes_13 = card.architecture >= 75 && card.driver_version.is_none_or(|it| it.0 >= 13);
    let wheel = if takes_13 { "nvidia-cuda-nvrtc" } else { "nvidia-cuda-nvrtc-cu12" };
    let then = match env::var_os(PATH_VARIABLE) {
        Some(_) => format!(", and leave {PATH_VARIABLE} unset"),
        None => String::new(),
    };
    format!(
        "To bring NVRTC: on a machine of this kind that has a network, run\n    \
         pip install --target nvrtc {wheel}\n\
         Then copy that folder to {}{then}.",
        places::in_bundle("nvrtc").display()
    )
}

fn check_options(options: &Options) -> Outcome {
    if options.triton.is_some() {
        tritons(options, &Context::enter(options.gpu)?)?;
    }
    if let Some(folder) = &options.model {
        Config::read(folder)?;
    }
    match &options.command {
        Some(Command::Time(file)) => kernel_file::check(options, file),
        None => Ok(()),
    }
}

fn describe(gpu: &Cuda, nvrtc: &Nvrtc) -> String {
    let card @ Card { name, architecture, multiprocessors, memory, .. } = gpu.card();
    let gib = *memory as f64 / f64::from(1 << 30);
    let mut lines = String::new();
    if is_emulated(card) {
        lines += "**Emulated.** Nothing here ran on a GPU, so no time is measured.\n\n";
    }
    lines += &format!("- Card: {name}, sm_{architecture}, {multiprocessors} SMs, {gib:.1} GiB\n");
    lines += &format!("- Schedules: those for {}\n", gpu.target());
    lines.extend(card.driver_version.map(|it| format!("- Driver: for CUDA {}.{}\n", it.0, it.1)));
    let (major, minor) = nvrtc.version();
    let doubt = match nvrtc.has_known_faults() {
        true => {
            ", which by NVIDIA's notes can assemble wrong code; try a failure again with 13.3 or later"
        }
        false => "",
    };
    lines + &format!("- NVRTC: {major}.{minor}{doubt}\n")
}
