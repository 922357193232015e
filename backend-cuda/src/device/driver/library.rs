//! NVIDIA's driver library, loaded so that nothing can panic.
//!
//! cudarc panics if the library or a function is missing. [`initialise`] looks for each first, and
//! only those functions are exported from here.

use std::ffi::CStr;
use std::ptr;
use std::sync::OnceLock;

use cudarc::driver::sys::{self, CUresult};

use crate::device::{DeviceError, Result};

macro_rules! functions {
    ($($name:ident)*) => {
        pub(super) use sys::{$($name),*};
        const FUNCTIONS: &[&str] = &[$(stringify!($name)),*];
    };
}

functions! {
    cuInit cuDriverGetVersion cuGetErrorString
    cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetAttribute cuDeviceTotalMem_v2
    cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuCtxPushCurrent_v2 cuCtxPopCurrent_v2
    cuMemAlloc_v2 cuMemFree_v2 cuMemsetD8Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2
    cuModuleLoadData cuModuleUnload cuModuleGetFunction cuFuncSetAttribute cuLaunchKernel
    cuTensorMapEncodeTiled
    cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize cuStreamWaitEvent
    cuEventCreate cuEventRecord cuEventDestroy_v2
}

const WITHOUT_A_GPU: &str = "with no GPU, use `Cuda::emulated` or `Cpu`";

/// Must succeed before any other function is called.
pub(super) fn initialise() -> Result {
    static LOADED: OnceLock<Result> = OnceLock::new();
    LOADED.get_or_init(load).clone()
}

fn load() -> Result {
    // SAFETY: loading runs a library's initialisers, and this one is NVIDIA's by its name.
    let Some(library) = (unsafe { sys::is_culib_present().then(|| sys::culib()) }) else {
        return Err(DeviceError::Unusable(format!(
            "NVIDIA's driver (libcuda) was not found; install it, or in a container pass the GPU \
             in; {WITHOUT_A_GPU}"
        )));
    };
    // SAFETY: the symbol is only looked up.
    let is_missing = |name: &&&str| unsafe { library.get::<*const ()>(name.as_bytes()) }.is_err();
    if let Some(name) = FUNCTIONS.iter().find(is_missing) {
        let message = format!("NVIDIA's driver has no `{name}`; update it to CUDA 12 or later");
        return Err(DeviceError::Unusable(message));
    }
    // SAFETY: the function exists, and its flags must be 0.
    check("start", unsafe { cuInit(0) })
}

/// The status of a call that was to `act`, as an error that says what to do.
pub(super) fn check(act: &str, status: CUresult) -> Result {
    use CUresult::*;
    let advice = match status {
        CUDA_SUCCESS => return Ok(()),
        CUDA_ERROR_OUT_OF_MEMORY => {
            let message = format!("the GPU has no room to {act}; drop tensors that are not needed");
            return Err(DeviceError::OutOfMemory(message));
        }
        CUDA_ERROR_NO_DEVICE | CUDA_ERROR_STUB_LIBRARY => {
            format!("check `nvidia-smi` and CUDA_VISIBLE_DEVICES; {WITHOUT_A_GPU}")
        }
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_LAUNCH_FAILED => {
            "a kernel has failed, perhaps an earlier one, and this process \
             cannot use the GPU again; `Cuda::emulated` names the line"
                .to_owned()
        }
        _ => "check that `nvidia-smi` works, and that the driver is up to date".to_owned(),
    };
    let mut text = ptr::null();
    // SAFETY: the function gives a static string that ends in NUL, or else leaves null.
    let text = unsafe {
        cuGetErrorString(status, &mut text);
        if text.is_null() { c"no description" } else { CStr::from_ptr(text) }
    };
    Err(DeviceError::Unusable(format!(
        "NVIDIA's driver could not {act}: {} ({status:?}); {advice}",
        text.to_string_lossy()
    )))
}
