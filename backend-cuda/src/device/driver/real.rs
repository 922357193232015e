//! NVIDIA's driver.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use cudarc::driver::sys::{
    CUdevice, CUdevice_attribute, CUevent_flags, CUfunction_attribute, CUresult, CUstream,
    CUstream_flags, CUtensorMap, CUtensorMapDataType, CUtensorMapFloatOOBfill,
    CUtensorMapInterleave, CUtensorMapL2promotion, CUtensorMapSwizzle,
};

use super::library::{self as cuda, check};
use super::{Driver, FunctionId, Grid, StreamId};
use crate::device::{Card, Counters, DeviceError, Result, lock};
use crate::nvrtc::Compiled;
use crate::{Arguments, TensorMap};

/// A kernel must opt in to more dynamic shared memory than this.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

/// A card's primary context, which other CUDA libraries in the process share. Handles are kept as
/// addresses, since any thread may use them.
pub(in crate::device) struct Real {
    device: CUdevice,
    architecture: u32,
    context: usize,
    modules: Mutex<Vec<usize>>,
}

fn handle<T>(address: usize) -> *mut T {
    ptr::with_exposed_provenance_mut(address)
}

fn raw(stream: StreamId) -> CUstream {
    handle(stream.0)
}

/// What a call that describes the GPU writes through its pointer.
fn ask<T: Default>(call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut answer = T::default();
    check("describe the GPU", call(&raw mut answer)).map(|()| answer)
}

fn describe(device: CUdevice) -> Result<Card> {
    use CUdevice_attribute::*;
    // SAFETY: the driver has started, and `ask` gives a pointer to a live value.
    let attribute = |which| ask(|to| unsafe { cuda::cuDeviceGetAttribute(to, which, device) });
    let attribute = |which| attribute(which).map(c_int::unsigned_abs);
    // SAFETY: as above.
    let version = ask(|to| unsafe { cuda::cuDriverGetVersion(to) })?.unsigned_abs();
    // SAFETY: as above.
    let memory = ask(|to| unsafe { cuda::cuDeviceTotalMem_v2(to, device) })?;
    let mut name = [0u8; 256];
    // SAFETY: the name has room for that many bytes, and one more that stays NUL.
    check("name the GPU", unsafe { cuda::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device) })?;
    let opt_in = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    Ok(Card {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        architecture: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
            + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        // A card that cannot opt in may answer 0.
        shared_per_block: opt_in.max(DEFAULT_SHARED_BYTES).into(),
        memory: memory as u64,
        driver_version: Some((version / 1000, version % 1000 / 10)),
    })
}

impl Real {
    pub fn open(ordinal: usize) -> Result<(Self, Card)> {
        cuda::initialise()?;
        // SAFETY: the driver has started, and `ask` gives a pointer to a live value.
        let count = ask(|to| unsafe { cuda::cuDeviceGetCount(to) })?;
        let number = c_int::try_from(ordinal).ok().filter(|&it| it < count).ok_or_else(|| {
            DeviceError::Unusable(format!(
                "there is no GPU {ordinal}: the driver sees {count}, numbered from 0; check \
                 `nvidia-smi` and CUDA_VISIBLE_DEVICES"
            ))
        })?;
        // SAFETY: as above.
        let device = ask(|to| unsafe { cuda::cuDeviceGet(to, number) })?;
        let (card, mut context) = (describe(device)?, ptr::null_mut());
        // SAFETY: the pointer is to a live handle.
        check("open the GPU", unsafe { cuda::cuDevicePrimaryCtxRetain(&mut context, device) })?;
        let architecture = card.architecture;
        Ok((
            Self {
                device,
                architecture,
                context: context.expose_provenance(),
                modules: Mutex::default(),
            },
            card,
        ))
    }

    /// Makes a call in this GPU's context, and leaves the thread's own as it was.
    fn call(&self, act: &str, call: impl FnOnce() -> CUresult) -> Result {
        // SAFETY: the context is retained for as long as `self` lives.
        check(act, unsafe { cuda::cuCtxPushCurrent_v2(handle(self.context)) })?;
        let status = call();
        // SAFETY: it pops what was pushed, into a live handle.
        unsafe { cuda::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
        check(act, status)
    }

    fn encode(&self, map: &TensorMap) -> Result<CUtensorMap> {
        use {CUtensorMapDataType::*, CUtensorMapSwizzle::*};
        // A copy only moves bits, so the size of an element is all that matters.
        let element = match map.element_bytes {
            1 => CU_TENSOR_MAP_DATA_TYPE_UINT8,
            2 => CU_TENSOR_MAP_DATA_TYPE_UINT16,
            4 => CU_TENSOR_MAP_DATA_TYPE_UINT32,
            _ => CU_TENSOR_MAP_DATA_TYPE_UINT64,
        };
        let swizzle = match map.swizzle_bytes {
            32 => CU_TENSOR_MAP_SWIZZLE_32B,
            64 => CU_TENSOR_MAP_SWIZZLE_64B,
            128 => CU_TENSOR_MAP_SWIZZLE_128B,
            _ => CU_TENSOR_MAP_SWIZZLE_NONE,
        };
        let (mut encoded, rank) = (CUtensorMap { opaque: [0; 16] }, map.tile.len());
        // The driver wants a real array of strides, even for rank 1.
        let (strides, steps) = ([&map.strides[..], &[0]].concat(), vec![1; rank]);
        // SAFETY: each array has an entry for every axis, and the driver only reads them.
        self.call("describe a tensor to the copy engine", || unsafe {
            cuda::cuTensorMapEncodeTiled(
                &mut encoded,
                element,
                rank as u32,
                ptr::without_provenance_mut(map.address as usize),
                map.lengths.as_ptr(),
                strides.as_ptr(),
                map.tile.as_ptr(),
                steps.as_ptr(),
                CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                swizzle,
                CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        })?;
        // Some drivers set a bit that makes Blackwell fault near a small tensor. NVIDIA's advice, in
        // the notes to driver 595.71.05, is to clear it.
        let outer =
            map.lengths[1..].iter().zip(&map.strides).map(|(len, stride)| (len - 1) * stride);
        let spanned = outer.sum::<u64>() + map.lengths[0] * map.element_bytes;
        if self.architecture >= 100 && spanned < 128 << 10 {
            encoded.opaque[1] &= !(1 << 21);
        }
        Ok(encoded)
    }
}

impl Driver for Real {
    fn allocate(&self, bytes: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the pointer is to a live integer.
        let allocate = || unsafe { cuda::cuMemAlloc_v2(&mut address, bytes) };
        self.call(&format!("allocate {bytes} bytes"), allocate).map(|()| address)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller's promise.
        drop(self.call("free memory", || unsafe { cuda::cuMemFree_v2(address) }));
    }

    unsafe fn zero(&self, stream: StreamId, address: u64, bytes: usize) -> Result {
        // SAFETY: the caller's promise.
        self.call("zero memory", || unsafe {
            cuda::cuMemsetD8Async(address, 0, bytes, raw(stream))
        })
    }

    unsafe fn write(&self, stream: StreamId, address: u64, bytes: &[u8]) -> Result {
        let (from, len) = (bytes.as_ptr().cast(), bytes.len());
        // SAFETY: the caller's promise, and the copy ends before the borrow of `bytes` does.
        unsafe {
            self.call("upload", || cuda::cuMemcpyHtoDAsync_v2(address, from, len, raw(stream)))?;
            self.synchronize(stream)
        }
    }

    unsafe fn read(&self, stream: StreamId, address: u64, bytes: &mut [u8]) -> Result {
        let (to, len) = (bytes.as_mut_ptr().cast(), bytes.len());
        // SAFETY: the caller's promise, and the copy ends before the borrow of `bytes` does.
        unsafe {
            self.call("download", || cuda::cuMemcpyDtoHAsync_v2(to, address, len, raw(stream)))?;
            self.synchronize(stream)
        }
    }

    fn load(&self, compiled: &Compiled, name: &str, shared_bytes: u32) -> Result<FunctionId> {
        let (mut module, mut function) = (ptr::null_mut(), ptr::null_mut());
        let (act, image) = (format!("load `{name}`"), compiled.cubin.as_ptr().cast());
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the image is a whole cubin from NVRTC, and the driver copies it.
        self.call(&act, || unsafe { cuda::cuModuleLoadData(&mut module, image) })?;
        lock(&self.modules).push(module.expose_provenance());
        // SAFETY: the module is loaded, and the name ends in NUL.
        self.call(&act, || unsafe {
            cuda::cuModuleGetFunction(&mut function, module, name.as_ptr())
        })?;
        if shared_bytes > DEFAULT_SHARED_BYTES {
            let most = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            let opt_in =
                || unsafe { cuda::cuFuncSetAttribute(function, most, shared_bytes as c_int) };
            self.call(&format!("{act} with {shared_bytes} bytes of shared memory"), opt_in)?;
        }
        Ok(FunctionId(function.expose_provenance()))
    }

    unsafe fn launch(
        &self,
        stream: StreamId,
        function: FunctionId,
        &Grid { blocks: [x, y, z], threads, shared_bytes, .. }: &Grid,
        Arguments { bytes, places, tensor_maps }: &Arguments,
    ) -> Result<Option<Counters>> {
        let maps = tensor_maps.iter().map(|(place, map)| Ok((place, self.encode(map)?)));
        let maps = maps.collect::<Result<Vec<_>>>()?;
        let value = |place: &std::ops::Range<usize>| match maps.iter().find(|it| it.0 == place) {
            Some((_, map)) => ptr::from_ref(map).cast_mut().cast(),
            None => bytes[place.clone()].as_ptr().cast_mut().cast(),
        };
        let mut values: Vec<*mut c_void> = places.iter().map(value).collect();
        let (function, stream) = (handle(function.0), raw(stream));
        let (values, extra) = (values.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the caller's promise. The driver only reads the values, and before it returns.
        self.call("launch a kernel", || unsafe {
            cuda::cuLaunchKernel(
                function,
                x,
                y,
                z,
                threads,
                1,
                1,
                shared_bytes,
                stream,
                values,
                extra,
            )
        })?;
        Ok(None)
    }

    fn create_stream(&self) -> Result<StreamId> {
        let (mut stream, flags) = (ptr::null_mut(), CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: the pointer is to a live handle.
        self.call("make a stream", || unsafe { cuda::cuStreamCreate(&mut stream, flags) })?;
        Ok(StreamId(stream.expose_provenance()))
    }

    unsafe fn destroy_stream(&self, stream: StreamId) {
        // SAFETY: the caller's promise.
        drop(self.call("end a stream", || unsafe { cuda::cuStreamDestroy_v2(raw(stream)) }));
    }

    unsafe fn wait(&self, stream: StreamId, other: StreamId) -> Result {
        let (mut event, flags) = (ptr::null_mut(), CUevent_flags::CU_EVENT_DISABLE_TIMING as u32);
        let act = "order two streams";
        // SAFETY: the caller's promise. An event may be destroyed while a stream waits for it.
        unsafe {
            self.call(act, || cuda::cuEventCreate(&mut event, flags))?;
            let waited = self
                .call(act, || cuda::cuEventRecord(event, raw(other)))
                .and_then(|()| self.call(act, || cuda::cuStreamWaitEvent(raw(stream), event, 0)));
            waited.and(self.call(act, || cuda::cuEventDestroy_v2(event)))
        }
    }

    unsafe fn synchronize(&self, stream: StreamId) -> Result {
        // SAFETY: the caller's promise.
        self.call("finish its work", || unsafe { cuda::cuStreamSynchronize(raw(stream)) })
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        for &module in lock(&self.modules).iter() {
            // SAFETY: the module is loaded, and every stream has ended.
            drop(self.call("unload a kernel", || unsafe { cuda::cuModuleUnload(handle(module)) }));
        }
        // SAFETY: `open` retained the context, and nothing uses it after this.
        unsafe { cuda::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}
