//! The kernels that one GPU has loaded.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tilewright_ir::{Definition, Scheduled};

use super::cache::DiskCache;
use super::driver::{Driver, FunctionId};
use super::{DeviceError, Result, lock};
use crate::nvrtc::Nvrtc;
use crate::{CudaKernel, Entry, lower};

pub(super) struct Kernels {
    compiler: &'static Nvrtc,
    disk: DiskCache,
    /// By the address of the schedule, so that a launch hashes no source.
    lowered: Mutex<HashMap<usize, Arc<Lowered>>>,
}

/// One schedule as CUDA C++. Each entry is compiled when a launch first takes it.
pub(super) struct Lowered {
    pub code: CudaKernel,
    functions: [Mutex<Option<Function>>; 3],
    /// Keeps any other schedule from getting its address.
    _scheduled: Arc<Scheduled>,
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
        Self { compiler, disk: DiskCache::from_environment(), lowered: Mutex::default() }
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
        let lowered =
            Lowered { code, functions: Default::default(), _scheduled: Arc::clone(scheduled) };
        Ok(Arc::clone(lock(&self.lowered).entry(key).or_insert(Arc::new(lowered))))
    }

    /// Loads one of the entries of `lowered`. Threads that want the same one wait for the first.
    pub fn function(
        &self,
        driver: &dyn Driver,
        architecture: u32,
        lowered: &Lowered,
        entry: &Entry,
    ) -> Result<Function> {
        let place = lowered.code.entries().position(|it| std::ptr::eq(it, entry));
        let mut loaded = lock(&lowered.functions[place.expect("the entry is one of the kernel's")]);
        if let Some(function) = *loaded {
            return Ok(function);
        }
        let compiled = self.disk.compile(self.compiler, &entry.source(), architecture)?;
        let id = driver.load(&compiled, entry.name(), entry.shared_bytes())?;
        let registers = compiled.resources(entry.name()).map_or(u8::MAX.into(), |it| it.registers);
        Ok(*loaded.insert(Function { id, registers }))
    }
}
