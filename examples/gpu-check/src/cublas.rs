//! Loads cuBLAS, if the machine has it, so that its matmul can be timed beside ours.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::Library;
use tilewright::ndarray::Ix2;
use tilewright::{DeviceTensor, Float, f16};
use tilewright_tests::Outcome;

use crate::driver::Context;
use crate::places;

/// Newest first. Version 13 does not start on a card before sm_75.
const NAMES: [&str; 2] = if cfg!(windows) {
    ["cublas64_13.dll", "cublas64_12.dll"]
} else {
    ["libcublas.so.13", "libcublas.so.12"]
};
const NOT_TRANSPOSED: c_int = 0;
/// Sums in `f32`, and does not round `f32` inputs to tf32.
const COMPUTE_32F: c_int = 68;
const DEFAULT_ALGORITHM: c_int = -1;

type Handle = *mut c_void;
#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, // transposes, then m, n and k
    *const f32, u64, c_int, c_int, u64, c_int, c_int, // alpha, then a and b with type and stride
    *const f32, u64, c_int, c_int, c_int, c_int, // beta, c, the compute type and the algorithm
) -> c_int;

/// An element type of the products that are compared with cuBLAS's.
pub trait Factor: Float + Into<f64> {
    /// Its `cudaDataType`.
    const CUDA_TYPE: c_int;
    /// The error allowed in a sum, for each square root of its number of terms.
    const TOLERANCE: f64;
    /// Our speed over cuBLAS's, on an H100.
    const GOAL: Option<f64>;
}

impl Factor for f32 {
    const CUDA_TYPE: c_int = 0;
    const TOLERANCE: f64 = 2e-5;
    const GOAL: Option<f64> = None;
}

impl Factor for f16 {
    const CUDA_TYPE: c_int = 2;
    const TOLERANCE: f64 = 4e-3;
    const GOAL: Option<f64> = Some(0.9);
}

/// A cuBLAS handle in one GPU's primary context.
pub struct Cublas<'a> {
    context: &'a Context,
    pub version: c_int,
    handle: Handle,
    gemm: Gemm,
    destroy: unsafe extern "C" fn(Handle) -> c_int,
    _library: Library,
}

fn check(function: &str, status: c_int) -> Outcome {
    if status == 0 { Ok(()) } else { Err(format!("{function} gave status {status}").into()) }
}

impl<'a> Cublas<'a> {
    pub fn open(context: &'a Context) -> Outcome<Self> {
        let mut reasons = Vec::new();
        let elsewhere = NAMES.into_iter().flat_map(places::libraries);
        for path in NAMES.into_iter().map(PathBuf::from).chain(elsewhere) {
            match Self::load(context, &path) {
                Ok(cublas) => return Ok(cublas),
                Err(reason) => reasons.push(format!("{}: {reason}", path.display())),
            }
        }
        Err(reasons.join("; ").into())
    }

    fn load(context: &'a Context, path: &Path) -> Outcome<Self> {
        type Create = unsafe extern "C" fn(*mut Handle) -> c_int;
        type GetVersion = unsafe extern "C" fn(Handle, *mut c_int) -> c_int;
        let (mut handle, mut version) = (ptr::null_mut(), 0);
        // SAFETY: the library is NVIDIA's by its name, each type is the declaration in
        // `cublas_api.h`, and the pointers are to live values.
        unsafe {
            let library = Library::new(path)?;
            let gemm = *library.get(b"cublasGemmEx")?;
            let destroy = *library.get(b"cublasDestroy_v2")?;
            let get_version = *library.get::<GetVersion>(b"cublasGetVersion_v2")?;
            check("cublasCreate", library.get::<Create>(b"cublasCreate_v2")?(&mut handle))?;
            check("cublasGetVersion", get_version(handle, &mut version))?;
            Ok(Self { context, version, handle, gemm, destroy, _library: library })
        }
    }

    /// Computes `c = a * b` for square matrices, `times` over, after all earlier work, and waits.
    pub fn multiply<T: Factor>(
        &self,
        [a, b]: [&DeviceTensor<T, Ix2>; 2],
        c: &mut DeviceTensor<T, Ix2>,
        times: u32,
    ) -> Outcome {
        let n = c.dim().0;
        assert_eq!([a.dim(), b.dim(), c.dim()], [(n, n); 3]);
        let (n, of, plain) = (c_int::try_from(n)?, T::CUDA_TYPE, NOT_TRANSPOSED);
        let [a, b, c] = [a, b, c].map(DeviceTensor::address);
        self.context.repeat(times, || {
            // SAFETY: the tensors are of this size and type, and are borrowed until the work ends.
            // cuBLAS is column-major, so it computes the transpose of `c` from `b` and then `a`.
            #[rustfmt::skip]
            let status = unsafe { (self.gemm)(
                self.handle, plain, plain, n, n, n,
                &1.0, b, of, n, a, of, n,
                &0.0, c, of, n, COMPUTE_32F, DEFAULT_ALGORITHM,
            ) };
            check("cublasGemmEx", status)
        })
    }
}

impl Drop for Cublas<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and nothing uses it after this.
        unsafe { (self.destroy)(self.handle) };
    }
}
