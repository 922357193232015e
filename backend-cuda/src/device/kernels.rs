//! The kernels that one GPU has loaded.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tilewright_ir::{Definition, Launch, Scheduled};

use super::cache::DiskCache;
use super::driver::{Driver, FunctionId};
use super::{DeviceError, Result, lock};
use crate::nvrtc::Nvrtc;
use crate::{CudaKernel, Entry, Fit, lower, lower_fitted};

pub(super) struct Kernels {
    compiler: &'static Nvrtc,
    disk: DiskCache,
    /// By the address of the schedule, so that a launch hashes no source.
    lowered: Mutex<HashMap<usize, Arc<Lowered>>>,
    by_source: Mutex<HashMap<String, Function>>,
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
    /// The fastest entry point that can run `launch`.
    pub fn entry_for(&self, definition: &Definition, launch: &Launch<'_>) -> Arc<Loadable> {
        let fitted = self.code.fit(launch).and_then(|fit| {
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
    pub fn new(compiler: &'static Nvrtc) -> Self {
        Self {
            compiler,
            disk: DiskCache::from_environment(),
            lowered: Mutex::default(),
            by_source: Mutex::default(),
        }
    }

    pub fn compiler(&self) -> &Nvrtc {
        self.compiler
    }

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

    /// Loads an entry point. Threads that want the same one wait for the first.
    pub fn function(
        &self,
        driver: &dyn Driver,
        architecture: u32,
        Loadable { entry, function }: &Loadable,
    ) -> Result<Function> {
        let mut loaded = lock(function);
        if let Some(function) = *loaded {
            return Ok(function);
        }
        let (source, name) = (entry.source(), entry.name());
        Ok(*loaded.insert(self.load(driver, architecture, &source, name, entry.shared_bytes())?))
    }

    /// Compiles `source`, and loads its entry point `name`.
    pub fn load(
        &self,
        driver: &dyn Driver,
        architecture: u32,
        source: &str,
        name: &str,
        shared_bytes: u32,
    ) -> Result<Function> {
        let compiled = self.disk.compile(self.compiler, source, architecture)?;
        let registers = compiled.resources(name).map_or(u8::MAX.into(), |it| it.registers);
        Ok(Function { id: driver.load(&compiled, name, shared_bytes)?, registers })
    }

    /// As [`load`](Self::load), for a graph's kernel, which later graphs of the same calls share.
    pub fn load_shared(
        &self,
        driver: &dyn Driver,
        architecture: u32,
        source: String,
        name: &str,
        shared_bytes: u32,
    ) -> Result<Function> {
        if let Some(&known) = lock(&self.by_source).get(&source) {
            return Ok(known);
        }
        let function = self.load(driver, architecture, &source, name, shared_bytes)?;
        lock(&self.by_source).insert(source, function);
        Ok(function)
    }
}
