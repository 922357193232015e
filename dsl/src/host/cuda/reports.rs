//! What a GPU has to tell the user of a failure.

use tilewright_cuda::device::DeviceError;
use tilewright_ir::Definition;

use crate::Error;

pub(super) fn failure(error: DeviceError) -> Error {
    match error {
        DeviceError::OutOfMemory(message) => Error::OutOfMemory { message },
        error => Error::Device { message: error.to_string() },
    }
}

pub(super) fn launch_failure(
    Definition { name, file, .. }: &Definition,
    error: DeviceError,
) -> Error {
    match error {
        DeviceError::Stopped { at, message } => {
            let mut lines = [at.source, at.inlined_at].into_iter().flatten();
            let line = lines.find(|line| line.file.ends_with(file.as_str()));
            let location = line.map_or_else(|| file.clone(), |it| format!("{file}:{}", it.line));
            Error::Fault { kernel: name.clone(), location, message }
        }
        DeviceError::Unusable(why) => {
            Error::Device { message: format!("cannot run `{name}`: {why}") }
        }
        error @ DeviceError::OutOfMemory(_) => failure(error),
    }
}
