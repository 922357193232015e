//! Lets kernels work in a context, on a stream and on memory that belong to another library.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, PoisonError};

use ndarray::{ArrayView, Dimension, StrideShape};
use tilewright_cuda::device::{Gpu, Owner, Stream};

use super::Cuda;
use super::reports::failure;
use crate::host::memory::Home;
use crate::{DeviceView, DeviceViewMut, Element, Error};

/// `CU_STREAM_PER_THREAD`, which names another stream on each thread.
const PER_THREAD_STREAM: usize = 2;

/// A context's GPU, the home of its tensors, and what keeps it alive.
type Adopted = (Arc<Gpu>, Home, Owner);

impl Cuda {
    /// A device that queues its launches on a stream of yours, in order with your other work. Making
    /// and dropping it is cheap, and waits for nothing. Its launches on views can be captured in a
    /// CUDA graph.
    ///
    /// Kernels stay loaded in the context until the process ends, since a graph may still hold them.
    ///
    /// # Errors
    ///
    /// If there is no driver, or it refuses the context.
    ///
    /// # Safety
    ///
    /// `context` must be a `CUcontext` that lives until this process has last made or used a device
    /// in this way. `stream` must be one of its `CUstream`s, or null. It must outlive the device, its
    /// clones, and every `DeviceTensor` that they have made or used.
    pub unsafe fn from_raw(context: *mut c_void, stream: *mut c_void) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        unsafe { Self::borrow([context.addr(), stream.addr()], [Arc::new(()), Arc::new(())]) }
    }

    /// # Safety
    ///
    /// The context and the stream must each be live while its owner is.
    pub(super) unsafe fn borrow(
        [context, stream]: [usize; 2],
        [context_owner, stream_owner]: [Owner; 2],
    ) -> Result<Self, Error> {
        static CONTEXTS: Mutex<BTreeMap<usize, Adopted>> = Mutex::new(BTreeMap::new());
        let mut contexts = CONTEXTS.lock().unwrap_or_else(PoisonError::into_inner);
        let (gpu, home, _) = match contexts.entry(context) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                // SAFETY: its owner is kept for good.
                let gpu = unsafe { Gpu::in_context(context) }.map_err(failure)?;
                new.insert((gpu, Home::new(format!("Cuda(context {context:#x})")), context_owner))
            }
        };
        // SAFETY: the caller's promise, and the GPU is kept for good.
        let stream = unsafe { Stream::borrowed(gpu, stream, stream_owner) };
        Ok(Self::with_stream(stream, home.clone()))
    }

    /// Refuses a stream on which the uses of a `DeviceTensor` cannot be kept in order.
    pub(super) fn check_ordered(&self) -> Result<(), Error> {
        if self.stream.handle() != PER_THREAD_STREAM {
            return Ok(());
        }
        let message = "a per-thread stream takes views of your buffers, but no `DeviceTensor`; \
                       use `new_stream` for those";
        Err(Error::Usage { message: message.to_owned() })
    }

    /// Memory of yours as an input for this device and its clones, with no copy. `shape` is as
    /// ndarray takes it: `(m, n)`, `(m, n).f()` or `(m, n).strides((ld, 1))`.
    ///
    /// # Errors
    ///
    /// If a stride is negative, the shape overflows, or `address` is not aligned for `T`.
    ///
    /// # Safety
    ///
    /// Each element must be a valid `T` that this GPU can reach. Nothing may write or free it until
    /// the launches that are given the view have run.
    pub unsafe fn view_raw<T: Element, D: Dimension>(
        &self,
        address: u64,
        shape: impl Into<StrideShape<D>>,
    ) -> Result<DeviceView<'_, T, D>, Error> {
        self.guest(address, usize::MAX, shape.into())
    }

    /// As [`view_raw`](Self::view_raw), for an output.
    ///
    /// # Errors
    ///
    /// As for `view_raw`.
    ///
    /// # Safety
    ///
    /// As for `view_raw`, and nothing else may read the elements meanwhile.
    pub unsafe fn view_raw_mut<T: Element, D: Dimension>(
        &self,
        address: u64,
        shape: impl Into<StrideShape<D>>,
    ) -> Result<DeviceViewMut<'_, T, D>, Error> {
        self.guest(address, usize::MAX, shape.into())
    }

    /// A view within the `len` elements at `address`, which the caller borrows for its lifetime.
    pub(super) fn guest<T: Element, D: Dimension, const MUTABLE: bool>(
        &self,
        address: u64,
        len: usize,
        shape: StrideShape<D>,
    ) -> Result<DeviceView<'_, T, D, MUTABLE>, Error> {
        let (lengths, len) =
            (shape.raw_dim().clone(), len.min(isize::MAX as usize / size_of::<T>()));
        let refuse = |reason: &str| Error::Usage {
            message: format!("cannot view a buffer with shape {:?}: {reason}", lengths.slice()),
        };
        // ndarray checks a layout against a slice, and one of units takes no memory.
        let layout = ArrayView::from_shape(shape, &[(); isize::MAX as usize][..len])
            .map_err(|_| refuse(&format!("it would reach beyond its {len} elements")))?;
        let mut strides = lengths.clone();
        for (own, &stride) in strides.slice_mut().iter_mut().zip(layout.strides()) {
            *own = stride.try_into().map_err(|_| refuse("a stride is negative"))?;
        }
        if !address.is_multiple_of(size_of::<T>() as u64) {
            return Err(refuse(&format!("its address is not aligned for {}", T::DTYPE)));
        }
        Ok(DeviceView::strided(address, lengths, strides, self.guests.clone()))
    }
}
