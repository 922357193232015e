//! Enough of cuBLAS to check how it is called: a plain column-major product on the null stream.

use std::ffi::c_int;
use std::sync::Arc;

use cudarc::driver::sys::CUresult::{self, *};
use half::f16;
use tilewright_emulator::{Device, Error};

use crate::state::{Handle, Outcome, Work, in_current, new_handle, require};

const COMPUTE_32F: c_int = 68;
const STATUS_EXECUTION_FAILED: c_int = 13;

#[derive(Clone, Copy)]
struct Matrix {
    address: u64,
    is_f16: bool,
    /// The elements from one column to the next.
    leading: c_int,
}

impl Matrix {
    fn new(address: u64, data_type: c_int, leading: c_int, rows: c_int) -> Outcome<Self> {
        // `CUDA_R_32F` and `CUDA_R_16F`.
        require(matches!(data_type, 0 | 2) && leading >= rows, CUDA_ERROR_INVALID_VALUE)?;
        Ok(Self { address, is_f16: data_type == 2, leading })
    }

    fn at(self, row: c_int, column: c_int) -> u64 {
        self.address + (row + column * self.leading) as u64 * if self.is_f16 { 2 } else { 4 }
    }

    fn get(self, gpu: &Device, row: c_int, column: c_int) -> Result<f32, Error> {
        let (mut narrow, mut wide, at) = ([0; 2], [0; 4], self.at(row, column));
        match self.is_f16 {
            true => gpu.read(at, &mut narrow).map(|()| f16::from_le_bytes(narrow).into()),
            false => gpu.read(at, &mut wide).map(|()| f32::from_le_bytes(wide)),
        }
    }

    fn set(self, gpu: &mut Device, row: c_int, column: c_int, value: f32) -> Result<(), Error> {
        match self.is_f16 {
            true => gpu.write(self.at(row, column), &f16::from_f32(value).to_le_bytes()),
            false => gpu.write(self.at(row, column), &value.to_le_bytes()),
        }
    }
}

fn cublas_status(status: CUresult) -> c_int {
    if status == CUDA_SUCCESS { 0 } else { STATUS_EXECUTION_FAILED }
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasCreate_v2(handle: &mut Handle) -> c_int {
    *handle = new_handle();
    cublas_status(in_current(|_| Ok(())))
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasDestroy_v2(_: Handle) -> c_int {
    cublas_status(in_current(|context| context.finish(0)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasGetVersion_v2(_: Handle, version: &mut c_int) -> c_int {
    *version = 0;
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn cublasGemmEx(
    _: Handle,
    transpose_a: c_int,
    transpose_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    &alpha: &f32,
    a: u64,
    a_type: c_int,
    a_leading: c_int,
    b: u64,
    b_type: c_int,
    b_leading: c_int,
    &beta: &f32,
    c: u64,
    c_type: c_int,
    c_leading: c_int,
    compute_type: c_int,
    _algorithm: c_int,
) -> c_int {
    cublas_status(in_current(|context| {
        let is_plain = (transpose_a, transpose_b, beta, compute_type) == (0, 0, 0.0, COMPUTE_32F);
        require(is_plain, CUDA_ERROR_NOT_SUPPORTED)?;
        let (a, b) = (Matrix::new(a, a_type, a_leading, m)?, Matrix::new(b, b_type, b_leading, k)?);
        let c = Matrix::new(c, c_type, c_leading, m)?;
        let multiply = move |gpu: &mut Device| {
            (0..m * n).map(|at| (at % m, at / m)).try_for_each(|(i, j)| {
                let terms = (0..k).map(|p| Ok(a.get(gpu, i, p)? * b.get(gpu, p, j)?));
                let sum = terms.sum::<Result<f32, Error>>()?;
                c.set(gpu, i, j, alpha * sum)
            })
        };
        context.enqueue(0, Work::Run(Arc::new(multiply)))
    }))
}
