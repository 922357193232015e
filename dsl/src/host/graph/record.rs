//! A graph is built by calling kernels on a device that records the calls in place of running them.
//! This is that device.

use std::fmt;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ndarray::{Dimension, IntoDimension};

use super::temporaries::Temporaries;
use super::{Graph, Lent, RecordedCall, Task, scalar_names};
use crate::host::device::{Fused, Runtime, Sealed};
use crate::host::device_tensor::{bytes_of, no_room};
use crate::host::memory::{Allocation, Home};
use crate::host::program::Call;
use crate::{Device, DeviceTensor, DeviceView, DeviceViewMut, Element, Error, Target};

/// A [`Device`] that checks and records kernel calls, to be compiled into a [`Graph`].
///
/// The calls take the views that it hands out. It borrows their tensors until the graph is gone, so
/// nothing else can change or free them:
///
/// ```compile_fail,E0505
/// # use tilewright::prelude::*;
/// let cpu = Cpu::new();
/// let x = cpu.zeros::<f32, _>(8)?;
/// let recorder = Recorder::new(&cpu);
/// recorder.input(&x)?;
/// let mut graph = recorder.compile()?;
/// drop(x);
/// graph.run()?;
/// # Ok::<(), Error>(())
/// ```
pub struct Recorder<'a> {
    device: &'a dyn Device,
    home: Home,
    /// The mutex also keeps `'a` from being shortened.
    recorded: Mutex<Recorded<'a>>,
}

#[derive(Default)]
struct Recorded<'a> {
    tasks: Vec<Task>,
    lent: Vec<Lent<'a>>,
    temporaries: Temporaries,
}

impl<'a> Recorder<'a> {
    /// An empty graph for `device`.
    pub fn new(device: &'a dyn Device) -> Self {
        let home = Home::new(format!("a graph on {}", device.runtime().home().name));
        Self { device, home, recorded: Mutex::default() }
    }

    /// Lets calls read `tensor`.
    ///
    /// # Errors
    ///
    /// If it is on another device.
    pub fn input<T: Element, D: Dimension>(
        &self,
        tensor: &'a DeviceTensor<T, D>,
    ) -> Result<DeviceView<'a, T, D>, Error> {
        self.admit(tensor)
    }

    /// Lets calls read and write `tensor`. Between runs, [`Graph::write`] and [`Graph::download`]
    /// reach it.
    ///
    /// # Errors
    ///
    /// If it is on another device.
    pub fn output<T: Element, D: Dimension>(
        &self,
        tensor: &'a mut DeviceTensor<T, D>,
    ) -> Result<DeviceViewMut<'a, T, D>, Error> {
        let (view, elements) = (self.admit(tensor)?, tensor.shape.size());
        self.recorded()
            .lent
            .push(Lent { memory: &mut *tensor.memory, bytes: elements * size_of::<T>() });
        Ok(view)
    }

    /// A tensor that lives from the first call that uses it to the last. In each run, an element
    /// that no call has yet written is zero.
    ///
    /// # Errors
    ///
    /// If no memory could hold it.
    pub fn temporary<T: Element, Shape: IntoDimension>(
        &self,
        shape: Shape,
    ) -> Result<DeviceViewMut<'a, T, Shape::Dim>, Error> {
        let shape = shape.into_dimension();
        let address = bytes_of::<T>(shape.slice())
            .and_then(|bytes| self.recorded().temporaries.add(T::DTYPE, bytes));
        let address = address.ok_or_else(|| no_room::<T>(shape.slice(), &self.home.name))?;
        Ok(DeviceView::row_major(address, shape, self.home.clone()))
    }

    /// The call that was recorded last, for [`Graph::set_in`].
    ///
    /// # Errors
    ///
    /// If there is none yet.
    pub fn last_call(&self) -> Result<RecordedCall, Error> {
        let number = self.recorded().tasks.len().checked_sub(1);
        number
            .map(|number| RecordedCall { graph: self.home.identity, number })
            .ok_or_else(|| Error::Usage { message: "the recorder has no call yet".to_owned() })
    }

    /// Finds what each block waits for, gives the temporaries their memory, and on a GPU compiles
    /// the one kernel.
    ///
    /// # Errors
    ///
    /// If an input is a view of a temporary of which no earlier call had any part as its output, or
    /// the graph does not fit the device.
    pub fn compile(self) -> Result<Graph<'a>, Error> {
        let Recorded { mut tasks, lent, temporaries } =
            self.recorded.into_inner().unwrap_or_else(PoisonError::into_inner);
        let temporaries = temporaries.place(&mut tasks, self.device.runtime())?;
        let mut graph = Graph {
            device: self.device,
            home: self.home,
            fused: None,
            tasks: Vec::new(),
            calls: Vec::new(),
            pieces: Vec::new(),
            scalars: scalar_names::by_name(&tasks),
            lent,
            temporaries,
        };
        graph.arrange(tasks)?;
        graph.fuse().map(|()| graph)
    }

    /// A view that only this recorder takes, so it gives no access that the graph does not have.
    fn admit<T: Element, D: Dimension, const MUTABLE: bool>(
        &self,
        tensor: &DeviceTensor<T, D>,
    ) -> Result<DeviceView<'a, T, D, MUTABLE>, Error> {
        if !self.device.runtime().admits(&tensor.home) {
            let (own, other) = (&self.home.name, &tensor.home.name);
            return Err(Error::Usage {
                message: format!("{own} cannot use a tensor on another device, {other}"),
            });
        }
        Ok(DeviceView::row_major(tensor.address(), tensor.shape.clone(), self.home.clone()))
    }

    fn recorded(&self) -> MutexGuard<'_, Recorded<'a>> {
        self.recorded.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Recorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recorder({} calls on {:?})", self.recorded().tasks.len(), self.device)
    }
}

impl Device for Recorder<'_> {}

impl Sealed for Recorder<'_> {
    fn runtime(&self) -> &dyn Runtime {
        self
    }
}

impl Runtime for Recorder<'_> {
    fn schedule_target(&self) -> Target {
        self.device.target()
    }

    fn home(&self) -> &Home {
        &self.home
    }

    fn allocate(&self, _: usize) -> Result<Option<Box<dyn Allocation>>, Error> {
        let message =
            "a recorder holds no tensors: call `temporary`, or make the tensor on its device";
        Err(Error::Usage { message: message.to_owned() })
    }

    unsafe fn zero(&self, _: Range<u64>) -> Result<(), Error> {
        unreachable!("no graph is compiled for a recorder")
    }

    fn run(&self, call: &Call<'_>) -> Result<(), Error> {
        let params = call.kernel().signature.params.iter().zip(call.arguments);
        let mut on_host =
            params.filter(|((_, param), argument)| param.is_tensor() && argument.home.is_none());
        if let Some(((_, param), _)) = on_host.next() {
            return Err(call.program.refuse(format!(
                "`{}` is an array of the host, which a graph cannot keep; upload it, and pass what the \
                 recorder's `input` or `output` gives",
                param.name
            )));
        }
        let task = Task::new(call, self.schedule_target())?;
        self.recorded().tasks.push(task);
        Ok(())
    }

    fn fuse(&self, _: &[Task], _: &[tilewright_ir::Piece]) -> Result<Box<dyn Fused>, Error> {
        Err(Error::Usage {
            message: "a graph cannot be recorded into another's recorder".to_owned(),
        })
    }
}
