//! Times one launch of a kernel from a source file on a card. `gpu-check` uses this to test the
//! cost model.

use std::path::Path;
use std::sync::Arc;

use tilewright_cuda::device::Gpu;
use tilewright_schedule::Scheduled;

use super::checks::{self, Failed};
use super::score::Stopwatch;
use super::task::Task;
use crate::output::Failure;
use crate::selection::{KernelArgs, Selection};

/// Times a launch as `tune` times a finalist. It changes without notice.
pub struct Timer {
    task: Task,
    scheduled: Scheduled,
    gpu: Arc<Gpu>,
    /// The cost model's seconds.
    pub predicted: f64,
}

impl Timer {
    /// The stack that its thread needs.
    pub const STACK_BYTES: usize = tilewright_syntax::STACK_BYTES;

    /// Reads `FILE KERNEL --set ..`, and schedules it for `gpu`. Nothing runs yet.
    pub fn new(file: &Path, kernel: &str, set: &[String], gpu: &Arc<Gpu>) -> Result<Self, String> {
        let (file, kernel, set) = (file.to_owned(), kernel.to_owned(), set.to_vec());
        let prepare = || -> Result<Self, Failure> {
            let arguments = KernelArgs { file, kernel, target: None, set };
            let selection = Selection::new(&arguments, gpu.target())?;
            let (task, scheduled) = (Task::new(&selection)?, selection.launch()?.1.clone());
            task.check_tunable()?;
            Ok(Self { predicted: task.predict(&scheduled)?, task, scheduled, gpu: Arc::clone(gpu) })
        };
        prepare().map_err(|Failure { message, place }| match place {
            Some(at) => format!("{}:{}:{}: {message}", at.file, at.line, at.column),
            None => message,
        })
    }

    /// The measured seconds, and whether results could be compared with the kernel's as written.
    pub fn measure(&self) -> Result<(f64, bool), String> {
        let mut stopwatch = Stopwatch::on_card(&self.task, &self.gpu)?;
        let compared = checks::compare(&self.task, &self.scheduled, Some(&mut stopwatch));
        let compared = compared.map_err(|(Failed::Finalist(why) | Failed::Search(why))| why)?;
        Ok((stopwatch.compare(&[&self.scheduled])?[0], compared.is_some()))
    }
}
