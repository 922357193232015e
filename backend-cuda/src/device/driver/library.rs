//! NVIDIA's driver library, loaded so that nothing can panic.
//!
//! These declarations follow `cuda.h`. cudarc has them too, but one build can hold it with only one
//! way of linking and one version of CUDA, and that choice belongs to the user's program. Add
//! each new function to the stand-in driver, in `test-driver`, too.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::OnceLock;

use libloading::Library;

use crate::device::{DeviceError, Result};

/// A `CUresult`.
pub(super) type Status = c_uint;
/// A context, stream, event, memory pool, module or function.
pub(super) type Handle = usize;

/// A `CUtensorMap`.
#[repr(C, align(128))]
pub(super) struct EncodedMap(pub [u64; 16]);

/// A `CUmemPoolProps`.
#[repr(C)]
#[derive(Default)]
pub(super) struct PoolProperties {
    pub allocation_type: c_uint,
    pub handle_types: c_uint,
    pub location_type: c_uint,
    pub location: c_int,
    /// Windows' security attributes, and 64 bytes that later versions divide. Zero is the default.
    pub rest: [u64; 9],
}

const NAMES: &[&str] =
    if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };
const WITHOUT_A_GPU: &str = "with no GPU, use `Cuda::emulated` or `Cpu`";

static LOADED: OnceLock<Result<Functions>> = OnceLock::new();

macro_rules! functions {
    ($($name:ident($($parameter:ident: $ty:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "system" fn($($ty),*) -> Status,)*
            _library: Library,
        }

        impl Functions {
            /// Or else the name of one that is missing.
            fn of(library: Library) -> Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: the function has this signature, and the library stays loaded.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }
                        .or(Err(stringify!($name)))?,)*
                    _library: library,
                })
            }
        }

        $(
            #[allow(non_snake_case, clippy::too_many_arguments)]
            pub(super) unsafe fn $name($($parameter: $ty),*) -> Status {
                let loaded = LOADED.get().and_then(|it| it.as_ref().ok());
                // SAFETY: the caller keeps the contract of this function in `cuda.h`.
                unsafe { (loaded.expect("`initialise` comes first").$name)($($parameter),*) }
            }
        )*
    };
}

functions! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuGetErrorName(status: Status, name: *mut *const c_char);
    cuGetErrorString(status: Status, text: *mut *const c_char);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, room: c_int, device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuCtxGetDevice(device: *mut c_int);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemPoolCreate(pool: *mut Handle, properties: *const PoolProperties);
    cuMemPoolSetAttribute(pool: Handle, attribute: c_uint, value: *const u64);
    cuMemPoolDestroy(pool: Handle);
    cuMemAllocFromPoolAsync(address: *mut u64, bytes: usize, pool: Handle, stream: Handle);
    cuMemFreeAsync(address: u64, stream: Handle);
    cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: Handle);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, bytes: usize, stream: Handle);
    cuModuleLoadData(module: *mut Handle, image: *const u8);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuFuncSetAttribute(function: Handle, attribute: c_uint, value: c_int);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint,
        block_y: c_uint, block_z: c_uint, shared_bytes: c_uint, stream: Handle,
        values: *mut *mut c_void, extra: *mut *mut c_void
    );
    cuTensorMapEncodeTiled(
        map: *mut EncodedMap, element: c_uint, rank: c_uint, address: usize, lengths: *const u64,
        strides: *const u64, tile: *const u32, steps: *const u32, interleave: c_uint,
        swizzle: c_uint, promotion: c_uint, fill: c_uint
    );
    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamIsCapturing(stream: Handle, capture: *mut c_uint);
    cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventDestroy_v2(event: Handle);
}

/// Must succeed before any other function is called.
pub(super) fn initialise() -> Result {
    LOADED.get_or_init(load).as_ref().map_err(Clone::clone)?;
    // SAFETY: its flags must be 0, and it may be called any number of times.
    check("start", unsafe { cuInit(0) })
}

fn load() -> Result<Functions> {
    // SAFETY: loading runs a library's initialisers, and this one is NVIDIA's by its name.
    let library = NAMES.iter().find_map(|name| unsafe { Library::new(name) }.ok());
    let library = library.ok_or_else(|| {
        DeviceError::Unusable(format!(
            "NVIDIA's driver (libcuda) was not found; install it, or in a container pass the GPU \
             in; {WITHOUT_A_GPU}"
        ))
    })?;
    Functions::of(library).map_err(|name| {
        DeviceError::Unusable(format!(
            "NVIDIA's driver has no `{name}`; update it to CUDA 12 or later"
        ))
    })
}

/// The name of a status, and what it means.
pub(super) fn describe(status: Status) -> [String; 2] {
    [cuGetErrorName, cuGetErrorString].map(|describe| {
        let mut text = ptr::null();
        // SAFETY: the function gives a static string that ends in NUL, or else leaves null.
        let text = unsafe {
            describe(status, &mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text))
        };
        text.map_or(format!("error {status}"), |text| text.to_string_lossy().into_owned())
    })
}

/// The status of a call that was to `act`, as an error that says what to do.
pub(super) fn check(act: &str, status: Status) -> Result {
    if status == 0 {
        return Ok(());
    }
    let [name, text] = describe(status);
    let advice = match name.trim_start_matches("CUDA_ERROR_") {
        "OUT_OF_MEMORY" => {
            let message = format!("the GPU has no room to {act}; drop tensors that are not needed");
            return Err(DeviceError::OutOfMemory(message));
        }
        "NO_DEVICE" | "STUB_LIBRARY" => {
            &format!("check `nvidia-smi` and CUDA_VISIBLE_DEVICES; {WITHOUT_A_GPU}")
        }
        "ILLEGAL_ADDRESS" | "MISALIGNED_ADDRESS" | "ILLEGAL_INSTRUCTION" | "LAUNCH_FAILED" => {
            "a kernel has failed, perhaps an earlier one, and this process cannot use the GPU \
             again; `Cuda::emulated` names the line"
        }
        cause if cause.starts_with("STREAM_CAPTURE") => {
            "while a CUDA graph is captured, make, copy and drop no tensors"
        }
        _ => "check that `nvidia-smi` works, and that the driver is up to date",
    };
    Err(DeviceError::Unusable(format!(
        "NVIDIA's driver could not {act}: {text} ({name}); {advice}"
    )))
}
