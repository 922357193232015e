//! What the peers need of NVIDIA's driver: a context, copies, and kernels that are not ours.

use std::ffi::{CString, c_void};
use std::ptr;

use cudarc::driver::result::{self as driver, ctx, primary_ctx};
use cudarc::driver::sys::{self, CUfunction, CUfunction_attribute};
use tilewright::DeviceTensor;
use tilewright::ndarray::Ix2;
use tilewright_tests::Outcome;

/// Shows that a GPU's primary context is current on this thread, as it then stays.
pub struct Context(std::marker::PhantomData<*const ()>);

/// An entry point, loaded until the process ends.
pub struct Function(CUfunction);

impl Context {
    /// `Cuda::new(ordinal)` must have succeeded, since cudarc panics without a driver.
    pub fn enter(ordinal: usize) -> Outcome<Self> {
        let device = driver::device::get(ordinal.try_into()?)?;
        // SAFETY: the device is the driver's, and the context stays retained until the process ends.
        unsafe { sys::cuCtxPushCurrent_v2(primary_ctx::retain(device)?) }.result()?;
        Ok(Self(std::marker::PhantomData))
    }

    /// Queues `work` that many times after all earlier work, and waits, even if it fails.
    pub fn repeat(&self, times: u32, mut work: impl FnMut() -> Outcome) -> Outcome {
        ctx::synchronize()?;
        let queued = (0..times).try_for_each(|_| work());
        ctx::synchronize()?;
        queued
    }

    pub fn copy(
        &self,
        from: &DeviceTensor<f32, Ix2>,
        to: &mut DeviceTensor<f32, Ix2>,
        times: u32,
    ) -> Outcome {
        assert_eq!(from.dim(), to.dim());
        let (bytes, stream) = (size_of::<f32>() * to.dim().0 * to.dim().1, ptr::null_mut());
        self.repeat(times, || {
            // SAFETY: both tensors have that many bytes, and are borrowed until the work ends.
            let status =
                unsafe { sys::cuMemcpyDtoDAsync_v2(to.address(), from.address(), bytes, stream) };
            Ok(status.result()?)
        })
    }

    /// # Safety
    ///
    /// `image` must be a whole cubin, or PTX.
    pub unsafe fn load(&self, image: &[u8], entry: &str, shared_bytes: u32) -> Outcome<Function> {
        let (image, entry) = ([image, &[0]].concat(), CString::new(entry)?);
        let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
        let most = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the caller's promise; both texts end in NUL, and the pointers are to live handles.
        unsafe {
            sys::cuModuleLoadData(&mut module, image.as_ptr().cast()).result()?;
            sys::cuModuleGetFunction(&mut function, module, entry.as_ptr()).result()?;
            sys::cuFuncSetAttribute(function, most, shared_bytes.try_into()?).result()?;
        }
        Ok(Function(function))
    }
}

impl Function {
    /// # Safety
    ///
    /// `values` must have one for each parameter, in its low bytes, and the kernel must stay within
    /// memory that is borrowed until it ends.
    pub unsafe fn launch(
        &self,
        [x, y]: [u32; 2],
        threads: u32,
        shared_bytes: u32,
        values: &[u64],
    ) -> Outcome {
        let mut pointers: Vec<*mut c_void> =
            values.iter().map(|it| ptr::from_ref(it).cast_mut().cast()).collect();
        let (stream, values, extra) = (ptr::null_mut(), pointers.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller's promise. The driver only reads the values, and before it returns.
        let status = unsafe {
            sys::cuLaunchKernel(self.0, x, y, 1, threads, 1, 1, shared_bytes, stream, values, extra)
        };
        Ok(status.result()?)
    }
}
