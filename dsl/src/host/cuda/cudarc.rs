//! cudarc's streams and buffers.

use std::fmt;
use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};
use ndarray::{Dimension, StrideShape};

use super::Cuda;
use crate::host::argument::{Argument, Readable, Writable};
use crate::{DeviceView, DeviceViewMut, Element, Error};

/// A buffer of cudarc's as a kernel's input, or with `MUTABLE` as its output.
///
/// When it is dropped, cudarc learns of the launches that used it, and so orders its other streams
/// after them.
pub struct CudarcView<'a, T, D, const MUTABLE: bool = false> {
    view: DeviceView<'a, T, D, MUTABLE>,
    _uses: SyncOnDrop<'a>,
}

/// A [`CudarcView`] that a kernel can write.
pub type CudarcViewMut<'a, T, D> = CudarcView<'a, T, D, true>;

impl Cuda {
    /// A device that queues its launches on a stream of cudarc's, in order with your cuBLAS and NCCL
    /// calls. Making and dropping it is cheap, and waits for nothing. Its launches can be captured in
    /// a CUDA graph.
    ///
    /// The context, with the kernels that are loaded in it, then lasts until the process ends.
    ///
    /// # Errors
    ///
    /// If the driver is older than CUDA 12, or the card older than `sm_61`.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Self, Error> {
        let handles = [stream.context().cu_ctx().addr(), stream.cu_stream().addr()];
        // SAFETY: cudarc keeps each handle live for as long as its `Arc`.
        unsafe { Self::borrow(handles, [stream.context().clone(), stream.clone()]) }
    }

    /// A `CudaSlice` or a view of one as an input for this device and its clones, with no copy.
    /// `shape` is as ndarray takes it: `(m, n)`, `(m, n).f()` or `(m, n).strides((ld, 1))`.
    ///
    /// # Errors
    ///
    /// If the shape reaches beyond the buffer or has a negative stride, or this device is not
    /// [from](Self::from_cudarc) a stream of the buffer's context.
    pub fn view<'a, T: Element, D: Dimension>(
        &'a self,
        buffer: &'a impl DevicePtr<T>,
        shape: impl Into<StrideShape<D>>,
    ) -> Result<CudarcView<'a, T, D>, Error> {
        let (address, _uses) = buffer.device_ptr(self.stream_for(buffer)?);
        Ok(CudarcView { view: self.guest(address, buffer.len(), shape.into())?, _uses })
    }

    /// As [`view`](Self::view), for an output.
    ///
    /// # Errors
    ///
    /// As for `view`.
    pub fn view_mut<'a, T: Element, D: Dimension>(
        &'a self,
        buffer: &'a mut impl DevicePtrMut<T>,
        shape: impl Into<StrideShape<D>>,
    ) -> Result<CudarcViewMut<'a, T, D>, Error> {
        let (len, stream) = (buffer.len(), self.stream_for(buffer)?);
        let (address, _uses) = buffer.device_ptr_mut(stream);
        Ok(CudarcView { view: self.guest(address, len, shape.into())?, _uses })
    }

    fn stream_for<T>(&self, buffer: &impl DeviceSlice<T>) -> Result<&CudaStream, Error> {
        let stream = self.stream.owner().and_then(|owner| owner.downcast_ref::<CudaStream>());
        stream.filter(|it| it.context() == buffer.stream().context()).ok_or_else(|| Error::Usage {
            message: format!(
                "{self:?} cannot use this buffer; make the device with `Cuda::from_cudarc`, from a \
                 stream of the buffer's context"
            ),
        })
    }
}

impl<T: Element, D: Dimension, const MUTABLE: bool> CudarcView<'_, T, D, MUTABLE> {
    /// Its elements, to be sliced, reshaped or read.
    pub fn view(&self) -> DeviceView<'_, T, D> {
        self.view.view()
    }
}

impl<T: Element, D: Dimension> CudarcViewMut<'_, T, D> {
    /// Its elements, to be sliced, reshaped or written.
    pub fn view_mut(&mut self) -> DeviceViewMut<'_, T, D> {
        self.view.view_mut()
    }
}

impl<T: Element, D: Dimension, const MUTABLE: bool> Readable for CudarcView<'_, T, D, MUTABLE> {
    type Element = T;
    type Shape = D;

    fn read(&self) -> Argument<'_> {
        self.view.read()
    }
}

impl<T: Element, D: Dimension> Writable for CudarcViewMut<'_, T, D> {
    fn write(&mut self) -> Argument<'_> {
        self.view.write()
    }
}

impl<T: Element, D: Dimension, const MUTABLE: bool> fmt::Debug for CudarcView<'_, T, D, MUTABLE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CudarcView").field(&self.view).finish()
    }
}
