//! Compiles and times candidates on a card that is in this machine.

use std::sync::Arc;
use std::time::Instant;

use tilewright_cuda::device::{Buffer, DEFAULT_BUDGET, Gpu, Job, Operand, Stream};
use tilewright_ir::{Arg, Launch, Target};
use tilewright_schedule::Scheduled;

use super::device::Device;
use crate::tune::data::Data;
use crate::tune::task::Task;
use crate::tune::workers;

pub struct Card {
    task: Task,
    stream: Arc<Stream>,
    programs: Vec<Arc<Scheduled>>,
    /// The task's arguments, whose tensors lie in `_buffers`.
    args: Vec<Arg>,
    _buffers: Vec<Buffer>,
}

/// The first card that runs the schedules of `target`.
pub fn find(target: Target) -> Result<Arc<Gpu>, String> {
    let first = Gpu::open(0).map_err(|error| error.to_string())?;
    let mut cards = [first].into_iter().chain((1..).map_while(|it| Gpu::open(it).ok()));
    let found = cards.find(|gpu| gpu.target() == target);
    found.ok_or_else(|| format!("no card here runs the schedules of {target}"))
}

impl Card {
    pub fn open(task: &Task, gpu: &Arc<Gpu>) -> Result<Self, String> {
        let stream = Stream::new(gpu).map_err(|error| error.to_string())?;
        let mut data = Data::random(task, &task.problem)?;
        let (mut args, mut buffers) = (data.launch(task)?.args.to_vec(), Vec::new());
        for (id, arg) in task.kernel().signature.params.ids().zip(&mut args) {
            let Arg::Tensor(tensor) = arg else { continue };
            let buffer = Buffer::copy_of(&stream, data.bytes(id)).map_err(|it| it.to_string())?;
            tensor.address = buffer.address();
            buffers.push(buffer);
        }
        Ok(Self { task: task.clone(), stream, programs: Vec::new(), args, _buffers: buffers })
    }

    /// Runs that many launches, of `data` or else of the task, and gives their seconds.
    fn launch(
        &self,
        scheduled: &Arc<Scheduled>,
        data: Option<&mut Data>,
        times: u32,
    ) -> Result<f64, String> {
        let (is_on_host, definition) = (data.is_some(), &self.task.definition);
        let launch = &match data {
            Some(data) => data.launch(&self.task)?,
            None => Launch { args: &self.args, ..self.task.problem.launch() },
        };
        let params = self.task.kernel().signature.params.iter();
        let operands = &Vec::from_iter(
            params.map(|(_, it)| Operand { is_on_host, is_output: it.is_mutable() }),
        );
        let job = Job {
            definition,
            scheduled,
            precompiled: Default::default(),
            launch,
            operands,
            budget: DEFAULT_BUDGET,
            print: &|_, _| (),
        };
        let started = Instant::now();
        // SAFETY: either launch has passed the kernel's checks, and breaks no guard of a program
        // that it is given to. Its tensors are borrowed or are this card's, and one stream uses them.
        let queued = (0..times).try_for_each(|_| unsafe { self.stream.run(&job) });
        queued.and_then(|()| self.stream.synchronize()).map_err(|error| error.to_string())?;
        Ok(started.elapsed().as_secs_f64())
    }
}

impl Device for Card {
    fn name(&self) -> String {
        self.stream.gpu().card().name.clone()
    }

    fn load(&mut self, programs: &[&Scheduled]) -> Result<Vec<Result<usize, String>>, String> {
        let first = self.programs.len();
        self.programs.extend(programs.iter().map(|&it| Arc::new(it.clone())));
        // A program is compiled by its first launch.
        let ran = workers::map(&self.programs[first..], |it| self.launch(it, None, 1));
        Ok((first..).zip(ran).map(|(place, ran)| ran.map(|_| place)).collect())
    }

    fn time(&mut self, program: usize, launches: u32) -> Result<f64, String> {
        self.launch(&self.programs[program], None, launches)
    }

    fn run(&mut self, program: usize, data: &mut Data) -> Result<(), String> {
        self.launch(&self.programs[program], Some(data), 1).map(drop)
    }
}
