//! A decoded kernel, and the layout of the bytes that hold its parameters.

use std::fmt;

use crate::error::Error;
use crate::program::Program;

/// An `.entry` of a module.
pub struct Kernel {
    pub(crate) name: String,
    pub(crate) params: Vec<Parameter>,
    pub(crate) required_block: Option<[u32; 3]>,
    pub(crate) max_threads: Option<u64>,
    pub(crate) program: Program,
}

/// Where one parameter lies in a kernel's parameter bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its first byte.
    pub offset: usize,
    /// Its size in bytes.
    pub size: usize,
}

impl Kernel {
    /// The name after `.entry`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The place of each parameter in the parameter bytes.
    pub fn params(&self) -> &[Parameter] {
        &self.params
    }

    /// The size of the parameter bytes.
    pub fn param_bytes(&self) -> usize {
        self.params.last().map_or(0, |last| last.offset + last.size)
    }

    /// The bytes of shared memory that it declares, beside the dynamic ones.
    pub fn static_shared_bytes(&self) -> u64 {
        self.program.static_shared_bytes
    }

    /// Lays out one value for each parameter as parameter bytes, checking their number and sizes.
    pub fn pack<T: AsRef<[u8]>>(&self, values: &[T]) -> Result<Vec<u8>, Error> {
        let (name, expected, given) = (&self.name, self.params.len(), values.len());
        if given != expected {
            let message = format!("`{name}` takes {expected} parameters, but got {given}");
            return Err(Error::Invalid(message));
        }
        let mut bytes = vec![0; self.param_bytes()];
        for (i, (&Parameter { offset, size }, value)) in self.params.iter().zip(values).enumerate()
        {
            let given = value.as_ref().len();
            if given != size {
                let message =
                    format!("parameter {i} of `{name}` has {size} bytes, but got {given}");
                return Err(Error::Invalid(message));
            }
            bytes[offset..offset + size].copy_from_slice(value.as_ref());
        }
        Ok(bytes)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({}, {:?})", self.name, self.params)
    }
}
