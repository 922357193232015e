//! The `Driver` of a real card. It makes NVIDIA's calls in the card's context, and leaves the
//! calling thread's own context as it was.

use std::ffi::{CStr, CString, c_int, c_uint, c_void};
use std::ptr;
use std::sync::Mutex;

use tilewright_gpu::TensorMap;

use super::library::{self as cuda, EncodedMap, Handle, PoolProperties, Status, check};
use super::{Driver, FunctionId, Grid, StreamId};
use crate::Arguments;
use crate::device::{Card, Counters, DeviceError, Result, lock};
use crate::entry::driver_codes;
use crate::nvrtc::Compiled;

/// A kernel must opt in to more dynamic shared memory than this.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;

// From the enums of `cuda.h`.
const MULTIPROCESSOR_COUNT: c_uint = 16;
const COMPUTE_CAPABILITY_MAJOR: c_uint = 75;
const COMPUTE_CAPABILITY_MINOR: c_uint = 76;
const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_uint = 97;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_uint = 8;
const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;
const L2_PROMOTION_128B: c_uint = 2;
const ALLOCATION_PINNED: c_uint = 1;
const LOCATION_DEVICE: c_uint = 1;
const POOL_RELEASE_THRESHOLD: c_uint = 4;
const CAPTURE_MODE_RELAXED: c_uint = 2;
const NONE: c_uint = 0;

/// A context on a card.
pub(in crate::device) struct Real {
    /// The card whose primary context this holds, unless the context is someone else's.
    retained: Option<c_int>,
    architecture: u32,
    context: Handle,
    modules: Mutex<Vec<Handle>>,
    /// Made when a launch first needs it, since some virtual GPUs have no pools.
    pool: Mutex<Option<Handle>>,
}

/// What a call that describes the GPU writes through its pointer.
fn ask<T: Default>(call: impl FnOnce(*mut T) -> Status) -> Result<T> {
    let mut answer = T::default();
    check("describe the GPU", call(&raw mut answer)).map(|()| answer)
}

fn describe(device: c_int) -> Result<Card> {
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
    let opt_in = attribute(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
    Ok(Card {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        architecture: attribute(COMPUTE_CAPABILITY_MAJOR)? * 10
            + attribute(COMPUTE_CAPABILITY_MINOR)?,
        multiprocessors: attribute(MULTIPROCESSOR_COUNT)?,
        // A card that cannot opt in may answer 0.
        shared_per_block: opt_in.max(DEFAULT_SHARED_BYTES).into(),
        memory: memory as u64,
        driver_version: Some((version / 1000, version % 1000 / 10)),
    })
}

impl Real {
    /// The card's primary context, which other CUDA libraries in the process share.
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
        let (card, mut context) = (describe(device)?, 0);
        // SAFETY: the pointer is to a live handle.
        check("open the GPU", unsafe { cuda::cuDevicePrimaryCtxRetain(&mut context, device) })?;
        let (architecture, (modules, pool)) = (card.architecture, Default::default());
        Ok((Self { retained: Some(device), architecture, context, modules, pool }, card))
    }

    /// # Safety
    ///
    /// `context` must be a context that outlives the result.
    pub unsafe fn adopt(context: Handle) -> Result<(Self, Card)> {
        cuda::initialise()?;
        let (modules, pool) = Default::default();
        let mut adopted = Self { retained: None, architecture: 0, context, modules, pool };
        let mut device = 0;
        // SAFETY: the pointer is to a live integer.
        adopted.call("use the context", || unsafe { cuda::cuCtxGetDevice(&mut device) })?;
        let card = describe(device)?;
        adopted.architecture = card.architecture;
        Ok((adopted, card))
    }

    /// Makes a call in this GPU's context, and leaves the thread's own as it was.
    fn call(&self, act: &str, call: impl FnOnce() -> Status) -> Result {
        // SAFETY: the context lives for as long as `self` does.
        check(act, unsafe { cuda::cuCtxPushCurrent_v2(self.context) })?;
        let status = call();
        // SAFETY: it pops what was pushed, into a live handle.
        unsafe { cuda::cuCtxPopCurrent_v2(&mut 0) };
        check(act, status)
    }

    /// A card of a later generation refuses the cubin, and its driver then compiles the PTX.
    fn load_module(&self, act: &str, compiled: &Compiled) -> Result<Handle> {
        let (mut module, mut status) = (0, 0);
        let from_cubin = self.call(act, || {
            // SAFETY: the cubin is whole, as NVRTC made it, and the driver copies it.
            status = unsafe { cuda::cuModuleLoadData(&mut module, compiled.cubin.as_ptr()) };
            status
        });
        if let Err(DeviceError::Unusable(_)) = from_cubin
            && status != 0
        {
            let [name, text] = cuda::describe(status);
            let act = format!("{act} from its cubin: {text} ({name}); nor from its PTX");
            let ptx = [compiled.ptx.as_bytes(), &[0]].concat();
            // SAFETY: the text ends in NUL, and the driver copies it.
            self.call(&act, || unsafe { cuda::cuModuleLoadData(&mut module, ptx.as_ptr()) })?;
        } else {
            from_cubin?;
        }
        lock(&self.modules).push(module);
        Ok(module)
    }

    /// A pool that keeps its memory. The card's default pool unmaps it at each synchronisation, and
    /// its settings belong to the whole process.
    fn pool(&self) -> Result<Handle> {
        let mut kept = lock(&self.pool);
        if let Some(pool) = *kept {
            return Ok(pool);
        }
        let (act, mut pool, mut mode) = ("make a memory pool", 0, CAPTURE_MODE_RELAXED);
        let mut properties = PoolProperties {
            allocation_type: ALLOCATION_PINNED,
            location_type: LOCATION_DEVICE,
            ..PoolProperties::default()
        };
        // SAFETY: each pointer is to a live value of the type in `cuda.h`.
        unsafe {
            self.call(act, || cuda::cuCtxGetDevice(&mut properties.location))?;
            // In any other mode, these calls would spoil a CUDA graph that is being captured.
            self.call(act, || cuda::cuThreadExchangeStreamCaptureMode(&mut mode))?;
            let made = self.call(act, || cuda::cuMemPoolCreate(&mut pool, &properties));
            *kept = made.is_ok().then_some(pool);
            let keep = || cuda::cuMemPoolSetAttribute(pool, POOL_RELEASE_THRESHOLD, &u64::MAX);
            let made = made.and_then(|()| self.call(act, keep));
            made.and(self.call(act, || cuda::cuThreadExchangeStreamCaptureMode(&mut mode)))?;
        }
        Ok(pool)
    }

    fn encode(&self, map: &TensorMap) -> Result<EncodedMap> {
        let (element, swizzle) = driver_codes(map.element_bytes, map.swizzle_bytes);
        let (mut encoded, rank) = (EncodedMap([0; 16]), map.tile.len());
        // The driver wants a real array of strides, even for rank 1.
        let (strides, steps) = ([&map.strides[..], &[0]].concat(), vec![1; rank]);
        // SAFETY: each array has an entry for every axis, and the driver only reads them.
        self.call("describe a tensor to the copy engine", || unsafe {
            cuda::cuTensorMapEncodeTiled(
                &mut encoded,
                element,
                rank as u32,
                map.address as usize,
                map.lengths.as_ptr(),
                strides.as_ptr(),
                map.tile.as_ptr(),
                steps.as_ptr(),
                NONE,
                swizzle,
                L2_PROMOTION_128B,
                NONE,
            )
        })?;
        // Some drivers set a bit that makes Blackwell fault near a small tensor. NVIDIA's advice, in
        // the notes to driver 595.71.05, is to clear it.
        let outer =
            map.lengths[1..].iter().zip(&map.strides).map(|(len, stride)| (len - 1) * stride);
        let spanned = outer.sum::<u64>() + map.lengths[0] * map.element_bytes;
        if self.architecture >= 100 && spanned < 128 << 10 {
            encoded.0[1] &= !(1 << 21);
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

    unsafe fn allocate_in_order(&self, stream: StreamId, bytes: usize) -> Result<u64> {
        let (mut address, pool) = (0, self.pool()?);
        // SAFETY: the caller's promise, the pool is live, and so is the integer.
        let allocate =
            || unsafe { cuda::cuMemAllocFromPoolAsync(&mut address, bytes, pool, stream.0) };
        self.call(&format!("allocate {bytes} bytes"), allocate).map(|()| address)
    }

    unsafe fn free_in_order(&self, stream: StreamId, address: u64) {
        // SAFETY: the caller's promise.
        drop(self.call("free memory", || unsafe { cuda::cuMemFreeAsync(address, stream.0) }));
    }

    unsafe fn zero(&self, stream: StreamId, address: u64, bytes: usize) -> Result {
        // SAFETY: the caller's promise.
        self.call("zero memory", || unsafe { cuda::cuMemsetD8Async(address, 0, bytes, stream.0) })
    }

    unsafe fn write(&self, stream: StreamId, address: u64, bytes: &[u8]) -> Result {
        let (from, len) = (bytes.as_ptr(), bytes.len());
        // SAFETY: the caller's promise, and the copy ends before the borrow of `bytes` does.
        unsafe {
            self.call("upload", || cuda::cuMemcpyHtoDAsync_v2(address, from, len, stream.0))?;
            self.synchronize(stream)
        }
    }

    unsafe fn read(&self, stream: StreamId, address: u64, bytes: &mut [u8]) -> Result {
        let (to, len) = (bytes.as_mut_ptr(), bytes.len());
        // SAFETY: the caller's promise, and the copy ends before the borrow of `bytes` does.
        unsafe {
            self.call("download", || cuda::cuMemcpyDtoHAsync_v2(to, address, len, stream.0))?;
            self.synchronize(stream)
        }
    }

    fn load(&self, compiled: &Compiled, name: &str, shared_bytes: u32) -> Result<FunctionId> {
        let (act, mut function) = (format!("load `{name}`"), 0);
        let name = CString::new(name).unwrap_or_default();
        let module = self.load_module(&act, compiled)?;
        // SAFETY: the module is loaded, and the name ends in NUL.
        self.call(&act, || unsafe {
            cuda::cuModuleGetFunction(&mut function, module, name.as_ptr())
        })?;
        if shared_bytes > DEFAULT_SHARED_BYTES {
            let most = MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            let opt_in =
                || unsafe { cuda::cuFuncSetAttribute(function, most, shared_bytes as c_int) };
            self.call(&format!("{act} with {shared_bytes} bytes of shared memory"), opt_in)?;
        }
        Ok(FunctionId(function))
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
        let (function, stream) = (function.0, stream.0);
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
        let (mut stream, flags) = (0, STREAM_NON_BLOCKING);
        // SAFETY: the pointer is to a live handle.
        self.call("make a stream", || unsafe { cuda::cuStreamCreate(&mut stream, flags) })?;
        Ok(StreamId(stream))
    }

    unsafe fn destroy_stream(&self, stream: StreamId) {
        // SAFETY: the caller's promise.
        drop(self.call("end a stream", || unsafe { cuda::cuStreamDestroy_v2(stream.0) }));
    }

    unsafe fn is_capturing(&self, stream: StreamId) -> Result<bool> {
        let mut capture = 0;
        // SAFETY: the caller's promise, and the pointer is to a live integer.
        let ask = || unsafe { cuda::cuStreamIsCapturing(stream.0, &mut capture) };
        self.call("ask about a stream", ask).map(|()| capture != NONE)
    }

    unsafe fn wait(&self, stream: StreamId, other: StreamId) -> Result {
        let (mut event, flags) = (0, EVENT_DISABLE_TIMING);
        let act = "order two streams";
        // SAFETY: the caller's promise. An event may be destroyed while a stream waits for it.
        unsafe {
            self.call(act, || cuda::cuEventCreate(&mut event, flags))?;
            let waited = self
                .call(act, || cuda::cuEventRecord(event, other.0))
                .and_then(|()| self.call(act, || cuda::cuStreamWaitEvent(stream.0, event, 0)));
            waited.and(self.call(act, || cuda::cuEventDestroy_v2(event)))
        }
    }

    unsafe fn synchronize(&self, stream: StreamId) -> Result {
        // SAFETY: the caller's promise.
        self.call("finish its work", || unsafe { cuda::cuStreamSynchronize(stream.0) })
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        for &module in lock(&self.modules).iter() {
            // SAFETY: the module is loaded, and every stream has ended.
            drop(self.call("unload a kernel", || unsafe { cuda::cuModuleUnload(module) }));
        }
        if let Some(pool) = *lock(&self.pool) {
            // SAFETY: the pool is live, and the driver keeps it until queued frees have run.
            drop(self.call("end a memory pool", || unsafe { cuda::cuMemPoolDestroy(pool) }));
        }
        if let Some(device) = self.retained {
            // SAFETY: `open` retained the context, and nothing uses it after this.
            unsafe { cuda::cuDevicePrimaryCtxRelease_v2(device) };
        }
    }
}
