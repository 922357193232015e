//! Remembers, for one GPU, the code that each schedule was lowered to and the entry points that
//! have been loaded, so that a second launch does neither again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tilewright_ir::{Definition, Launch};
use tilewright_schedule::Scheduled;

use super::driver::FunctionId;
use super::{DeviceError, Result, lock};
use crate::{CudaKernel, Entry, Fit, lower, lower_fitted};

#[derive(Default)]
pub(super) struct Kernels {
    /// By the address of the schedule, so that a launch hashes no source.
    lowered: Mutex<HashMap<usize, Arc<Lowered>>>,
    pub graphs: Mutex<HashMap<String, Function>>,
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
    pub function: Mutex<Option<Function>>,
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
