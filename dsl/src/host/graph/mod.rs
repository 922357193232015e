//! Runs many kernel calls as one launch, also called a megakernel.
//!
//! A `Recorder` keeps each call as a `Task`. Compiling gives the `temporaries` their memory, and
//! adds a `clearing` of any part that may be read while `unwritten`. It then cuts each task's grid
//! into `pieces`, bounds the memory that each touches (its `footprint`), and derives the `waits`
//! between pieces from those. Last, the device fuses the pieces into one launch.

mod clearing;
mod footprint;
mod pieces;
mod plan;
mod record;
mod scalar_names;
mod scalars;
mod spans;
mod stores;
mod task;
mod temporaries;
mod unwritten;
mod waits;

use std::collections::HashMap;
use std::fmt;

use ndarray::{Array, ArrayRef, Dimension};
pub(super) use pieces::latest_first;
pub use record::Recorder;
pub use scalars::{RecordedCall, Scalar};
pub use task::Task;
use tilewright_ir::Piece;
use tilewright_model::{GraphProfile, Problem, predict};

use super::device::Fused;
use super::device_tensor::{read_array, write_array};
use super::memory::{Allocation, Home};
use crate::{Device, DeviceView, DeviceViewMut, Element, Error};

/// Kernel calls that run as one launch. A block starts when what it reads is ready, and not when
/// the whole call before it ends. The results are those of the calls in their order.
///
/// ```
/// use tilewright::ndarray::array;
/// use tilewright::prelude::*;
///
/// #[kernel]
/// fn scale(by: f32, x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
///     for n in blocks(tiles(N)) {
///         y.store(n, x.load(n) * by);
///     }
/// }
///
/// let cpu = Cpu::new();
/// let mut state = cpu.upload(&array![1.0, 2.0])?;
/// let recorder = Recorder::new(&cpu);
/// let (mut x, mut between) = (recorder.output(&mut state)?, recorder.temporary(2)?);
/// scale(&recorder, 2.0, &x, &mut between)?;
/// scale(&recorder, 2.0, &between, &mut x)?;
/// let mut graph = recorder.compile()?;
///
/// graph.run()?;
/// graph.set("by", 10.0f32)?;
/// graph.run()?;
/// assert_eq!(graph.download(&x)?, array![400.0, 800.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Graph<'a> {
    device: &'a dyn Device,
    /// Of the views that its recorder gave.
    home: Home,
    /// `None` when the tasks have changed too much for it. It goes before the memory that it uses.
    fused: Option<Box<dyn Fused>>,
    /// The recorded calls, and among them those that clear temporaries.
    tasks: Vec<Task>,
    /// The place of each recorded call among the tasks.
    calls: Vec<usize>,
    pieces: Vec<Piece>,
    scalars: HashMap<&'static str, scalar_names::Namesakes>,
    lent: Vec<Lent<'a>>,
    temporaries: temporaries::Placed,
}

/// A tensor that a graph may write.
struct Lent<'a> {
    memory: &'a mut dyn Allocation,
    bytes: usize,
}

impl Graph<'_> {
    /// Runs every call, as one launch. On a GPU it is queued, as any launch is.
    ///
    /// # Errors
    ///
    /// If the device fails, or one that checks as it computes stops a kernel.
    pub fn run(&mut self) -> Result<(), Error> {
        self.fuse()?;
        let fused = self.fused.as_mut().expect("the graph has just been fused");
        // SAFETY: each task's tensors are the graph's temporaries, or were lent for as long as it lives.
        let outcome = unsafe { fused.run(&self.tasks, &self.pieces) };
        // A run that was stopped may have left counts behind.
        outcome.inspect_err(|_| self.fused = None)
    }

    /// Runs the same calls as a launch each, for comparison.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub fn run_unfused(&mut self) -> Result<(), Error> {
        // SAFETY: as in `run`.
        self.tasks.iter().try_for_each(|task| unsafe { self.device.runtime().run_alone(task) })
    }

    /// Replaces the elements of a tensor that was given to [`Recorder::output`].
    ///
    /// # Errors
    ///
    /// If `tensor` is not the whole of such a one, the shapes differ, or the device fails.
    pub fn write<T: Element, D: Dimension>(
        &mut self,
        tensor: &DeviceViewMut<'_, T, D>,
        array: &ArrayRef<T, D>,
    ) -> Result<(), Error> {
        let place = self.find(tensor)?;
        if array.shape() != tensor.shape() {
            let (own, given) = (tensor.shape(), array.shape());
            return Err(Error::Usage {
                message: format!("cannot write an array of shape {given:?} to a tensor of {own:?}"),
            });
        }
        write_array(self.lent[place].memory, array)
    }

    /// A copy on the host of a tensor that was given to [`Recorder::output`], after the last run.
    ///
    /// # Errors
    ///
    /// If `tensor` is not the whole of such a one, the host has no room, or the device fails.
    pub fn download<T: Element, D: Dimension>(
        &self,
        tensor: &DeviceViewMut<'_, T, D>,
    ) -> Result<Array<T, D>, Error> {
        read_array(self.lent[self.find(tensor)?].memory, tensor.raw_dim())
    }

    /// What the cost model predicts of a run on the device's target, fused and not.
    ///
    /// # Errors
    ///
    /// If the model cannot describe one of the calls.
    pub fn profile(&self) -> Result<GraphProfile, Error> {
        let predict = |task: &Task| {
            let prediction = predict(&task.scheduled, &Problem::of_launch(&task.launch()));
            Ok((
                &*task.kernel().name,
                prediction.map_err(|refusal| task.program.refuse(refusal.message))?,
            ))
        };
        let launches = self.tasks.iter().map(predict).collect::<Result<Vec<_>, Error>>()?;
        let share = |piece: &Piece| {
            let spans = piece
                .grid
                .iter()
                .zip(self.tasks[piece.launch].grid)
                .filter(|(_, (lo, hi))| lo < hi);
            spans
                .map(|(own, all)| own.1.abs_diff(own.0) as f64 / all.1.abs_diff(all.0) as f64)
                .product()
        };
        Ok(GraphProfile::new(self.device.target(), &launches, &self.pieces, share))
    }

    /// Makes `calls` its own: adds their clearings, and cuts all into pieces.
    fn arrange(&mut self, calls: Vec<Task>) -> Result<(), Error> {
        self.tasks = self.temporaries.with_clearings(calls)?;
        self.calls =
            (0..self.tasks.len()).filter(|&place| self.tasks[place].cleared().is_none()).collect();
        self.pieces = pieces::pieces(&self.tasks, |task| self.device.runtime().division(task));
        self.fused = None;
        Ok(())
    }

    fn fuse(&mut self) -> Result<(), Error> {
        if self.fused.is_none() {
            self.fused = Some(self.device.runtime().fuse(&self.tasks, &self.pieces)?);
        }
        Ok(())
    }

    fn find<T: Element, D: Dimension>(
        &self,
        view: &DeviceView<'_, T, D, true>,
    ) -> Result<usize, Error> {
        let bytes = view.raw_dim().size() * size_of::<T>();
        let found = self
            .lent
            .iter()
            .position(|it| it.memory.address() == view.address && it.bytes == bytes);
        found.filter(|_| view.home == self.home && view.is_row_major()).ok_or_else(|| Error::Usage {
            message: format!("{view:?} is not the whole of a tensor that this graph's recorder was given by `output`"),
        })
    }
}

impl fmt::Debug for Graph<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} calls on {:?})", self.calls.len(), self.device)
    }
}
