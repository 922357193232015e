//! The kernels that one GPU has loaded.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tilewright_ir::{Definition, Launch};
use tilewright_schedule::Scheduled;

use super::driver::FunctionId;
use super::{DeviceError, Gpu, Job, Result, lock};
use crate::nvrtc::{Compiled, DiskCache};
use crate::{CudaKernel, Entry, Fit, lower, lower_fitted};

#[derive(Default)]
pub(super) struct Kernels {
    /// By the address of the schedule, so that a launch hashes no source.
    lowered: Mutex<HashMap<usize, Arc<Lowered>>>,
    graphs: Mutex<HashMap<String, Function>>,
}

/// One schedule as CUDA C++.
pub(super) struct Lowered {
    pub code: CudaKernel,
    /// For each of its own entries, and for each kind of launch so far that needed one fitted.
    entries: Vec<Arc<Loadable>>,
    fitted: Mutex<Vec<(Fit, Option<Arc<Loadable>>)>>,
    /// Held so that no other schedule gets its address.
    scheduled: Arc<Scheduled>,
}

/// An entry point, which is compiled when a launch first takes it.
pub(super) struct Loadable {
    pub entry: Entry,
    function: Mutex<Option<Function>>,
}

impl Loadable {
    fn new(entry: Entry) -> Arc<Self> {
        Arc::new(Self { entry, function: Mutex::default() })
    }
}

impl Lowered {
    /// The fastest entry point that can run `launch`. Unless it `can_compile`, only one that a build
    /// script makes.
    pub fn entry_for(
        &self,
        definition: &Definition,
        launch: &Launch<'_>,
        can_compile: impl Fn() -> bool,
    ) -> Arc<Loadable> {
        if self.scheduled.is_long_form && !can_compile() {
            let [.., fast, general] = &self.entries[..] else { unreachable!("it has both paths") };
            let is_fast = self.code.is_compact(launch) && fast.entry.suits(launch);
            return Arc::clone(if is_fast { fast } else { general });
        }
        let fitted = self.code.fit(launch).and_then(|fit| {
            let fit = if can_compile() { fit } else { Fit::NARROWEST };
            let mut known = lock(&self.fitted);
            if !known.iter().any(|(other, _)| *other == fit) {
                let entry = lower_fitted(definition, &self.scheduled, &fit).map(Loadable::new);
                known.push((fit.clone(), entry));
            }
            known.iter().find(|(other, _)| *other == fit)?.1.clone()
        });
        fitted.filter(|it| it.entry.suits(launch)).unwrap_or_else(|| {
            let name = self.code.entry_for(launch).name();
            let found = self.entries.iter().find(|it| it.entry.name() == name);
            Arc::clone(found.expect("each of the kernel's entries is listed"))
        })
    }
}

/// An entry point that is loaded.
#[derive(Clone, Copy)]
pub(super) struct Function {
    pub id: FunctionId,
    /// Of each thread.
    pub registers: u32,
}

impl Kernels {
    pub fn lower(
        &self,
        definition: &Definition,
        scheduled: &Arc<Scheduled>,
    ) -> Result<Arc<Lowered>> {
        let key = Arc::as_ptr(scheduled).addr();
        if let Some(lowered) = lock(&self.lowered).get(&key) {
            return Ok(Arc::clone(lowered));
        }
        let code = lower(definition, scheduled)
            .map_err(|refusal| DeviceError::Unusable(refusal.to_string()))?;
        let entries = code.entries().cloned().map(Loadable::new).collect();
        let lowered =
            Lowered { code, entries, fitted: Mutex::default(), scheduled: Arc::clone(scheduled) };
        Ok(Arc::clone(lock(&self.lowered).entry(key).or_insert(Arc::new(lowered))))
    }
}

impl Gpu {
    /// Loads one of the job's entry points. Threads that want the same one wait for the first.
    pub(super) fn function(&self, job: &Job<'_>, loadable: &Loadable) -> Result<Function> {
        let mut loaded = lock(&loadable.function);
        if let Some(function) = *loaded {
            return Ok(function);
        }
        Ok(*loaded.insert(self.find_or_compile(job, &loadable.entry)?))
    }

    fn find_or_compile(&self, job: &Job<'_>, entry: &Entry) -> Result<Function> {
        let (source, target) = (entry.source(), job.scheduled.target);
        let load = |compiled: Compiled| self.load(&compiled, entry.name(), entry.shared_bytes());
        let precompiled = || job.precompiled.find(target, &source).map(load);
        // NVRTC serves another architecture better, and tells the emulator the lines of Rust.
        let is_ideal = self.card.driver_version.is_some()
            && target.gpu().is_some_and(|gpu| gpu.architecture == self.card.architecture);
        if is_ideal && let Some(Ok(function)) = precompiled() {
            return Ok(function);
        }
        let Err(absence) = self.compiler() else { return load(self.compile(&source)?) };
        precompiled().unwrap_or_else(|| {
            let reason = job.precompiled.why_lacking(target, &self.card.name);
            Err(DeviceError::Unusable(format!("{reason}{absence}")))
        })
    }

    fn compile(&self, source: &str) -> Result<Compiled> {
        let compiler = self.compiler()?;
        let options = compiler.options(self.card.architecture);
        Ok(DiskCache::from_environment().compile(compiler, source, &options)?)
    }

    pub(super) fn load(
        &self,
        compiled: &Compiled,
        name: &str,
        shared_bytes: u32,
    ) -> Result<Function> {
        let id = self.driver.load(compiled, name, shared_bytes)?;
        Ok(Function { id, registers: compiled.registers(name) })
    }

    /// Loads a graph's kernel, which later graphs of the same calls share.
    pub(super) fn graph_function(
        &self,
        source: String,
        name: &str,
        shared_bytes: u32,
    ) -> Result<Function> {
        let mut known = lock(&self.kernels.graphs);
        if let Some(&function) = known.get(&source) {
            return Ok(function);
        }
        let function = self.load(&self.compile(&source)?, name, shared_bytes)?;
        Ok(*known.entry(source).or_insert(function))
    }
}
