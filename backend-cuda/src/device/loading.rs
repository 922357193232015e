//! Gets an entry point onto a GPU: from a build script's precompiled code, from the disk cache, or
//! from NVRTC.

use super::kernels::{Function, Loadable};
use super::{DeviceError, Gpu, Job, Result, lock};
use crate::Entry;
use crate::nvrtc::{Compiled, DiskCache};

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
        let target = job.scheduled.target;
        let load = |compiled: Compiled| self.load(&compiled, entry.name(), entry.shared_bytes());
        let precompiled = || job.precompiled.find(target, entry).map(load);
        // NVRTC serves another architecture better, and tells the emulator the lines of Rust.
        let is_ideal = self.card.driver_version.is_some()
            && target.gpu().is_some_and(|gpu| gpu.architecture == self.card.architecture);
        if is_ideal && let Some(Ok(function)) = precompiled() {
            return Ok(function);
        }
        let Err(absence) = self.compiler() else { return load(self.compile(&entry.source())?) };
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
