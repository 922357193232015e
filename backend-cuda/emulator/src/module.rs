//! Loads a PTX module: parses its text, lays out its variables, and decodes each of its kernels.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::decode::{self, Data};
use crate::error::{Error, ParseError};
use crate::kernel::Kernel;
use crate::ptx;

/// A PTX module, parsed and decoded. Clones share it, and so can threads and devices.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Contents>);

pub(crate) struct Contents {
    /// Tells modules apart on a device, which holds their variables.
    pub id: u64,
    pub target: String,
    pub data: Data,
    pub kernels: HashMap<String, Kernel>,
}

impl Module {
    /// Parses and decodes every kernel, so an unknown instruction is an error here.
    pub fn parse(ptx: &str) -> Result<Module, ParseError> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let source = ptx::parse(ptx)?;
        let data = Data::lay_out(&source)?;
        let mut kernels = HashMap::new();
        for (id, function) in source.functions.iter().enumerate() {
            if function.is_entry {
                kernels.insert(function.name.into(), decode::kernel(&source, &data, id)?);
            }
        }
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Ok(Module(Arc::new(Contents { id, target: source.target.into(), data, kernels })))
    }

    /// The module's `.target`, such as `sm_90a`.
    pub fn target(&self) -> &str {
        &self.0.target
    }

    /// The names of its kernels, sorted.
    pub fn kernel_names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.0.kernels.keys().map(String::as_str).collect();
        names.sort_unstable();
        names
    }

    /// The kernel with this name.
    pub fn kernel(&self, name: &str) -> Result<&Kernel, Error> {
        self.0.kernels.get(name).ok_or_else(|| {
            let names = self.kernel_names();
            Error::Invalid(format!("the module has no kernel `{name}`; it has {names:?}"))
        })
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module({}, {:?})", self.target(), self.kernel_names())
    }
}
