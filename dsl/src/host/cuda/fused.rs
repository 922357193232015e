//! Runs a graph on a GPU: as one kernel if NVRTC is there to compile it, and otherwise as a launch
//! for each call.

use tilewright_cuda::device::{DeviceError, Graph, GraphLaunch};
use tilewright_ir::Piece;

use super::Cuda;
use super::reports::{failure, launch_failure};
use crate::Error;
use crate::host::device::{Fused, Runtime};
use crate::host::graph::Task;
use crate::host::print_log::print;

/// One kernel for all of `tasks`. Only NVRTC can make that, so without it each is a launch.
pub(super) fn fuse(gpu: &Cuda, tasks: &[Task], pieces: &[Piece]) -> Result<Box<dyn Fused>, Error> {
    if pieces.is_empty() || gpu.stream.gpu().compiler().is_err() {
        return Ok(Box::new(Separate(gpu.clone())));
    }
    let launches: Vec<GraphLaunch<'_>> = tasks.iter().map(graph_launch).collect();
    let graph = Graph::new(&gpu.stream, &launches, pieces).map_err(failure)?;
    Ok(Box::new(OnCuda { graph, budget: gpu.budget }))
}

struct Separate(Cuda);

impl Fused for Separate {
    fn is_one_launch(&self) -> bool {
        false
    }

    unsafe fn run(&mut self, tasks: &[Task], _: &[Piece]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        tasks.iter().try_for_each(|task| unsafe { self.0.run_alone(task) })
    }
}

fn graph_launch(task: &Task) -> GraphLaunch<'_> {
    GraphLaunch {
        definition: task.program.definition(),
        scheduled: &task.scheduled,
        launch: task.launch(),
    }
}

/// A graph's one kernel.
struct OnCuda {
    graph: Graph,
    budget: u64,
}

impl Fused for OnCuda {
    fn update(&mut self, place: usize, task: &Task) -> bool {
        self.graph.update(place, &graph_launch(task))
    }

    unsafe fn run(&mut self, tasks: &[Task], _: &[Piece]) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.graph.run(self.budget, &print) }.map_err(|error| {
            let definitions = tasks.iter().map(|task| task.program.definition());
            let DeviceError::Stopped { at, .. } = &error else { return failure(error) };
            // The kernel at fault is the last one in that file to start at or above that line.
            let starts = definitions.filter_map(|definition| {
                let lines = [&at.source, &at.inlined_at].into_iter().flatten();
                let line =
                    lines.clone().find(|it| it.file.ends_with(definition.file.as_str()))?.line;
                let start =
                    definition.locations.iter().map(|it| it.line).filter(|&it| it > 0).min()?;
                (start <= line).then_some((start, definition))
            });
            match starts.max_by_key(|&(start, _)| start) {
                Some((_, definition)) => launch_failure(definition, error),
                None => failure(error),
            }
        })
    }
}
