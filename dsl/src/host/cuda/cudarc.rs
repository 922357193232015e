//! cudarc's streams and buffers.
//!
//! cudarc orders its streams, and the freeing of a buffer, by an event that each use records. It
//! does that in a guard, which a user could forget. So here a view only notes the event, and each
//! launch records it.

use std::sync::Arc;

use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop, result};
use ndarray::{Dimension, StrideShape};

use super::Cuda;
use super::reports::failure;
use crate::host::Argument;
use crate::host::memory::Notice;
use crate::{DeviceView, DeviceViewMut, Element, Error};

impl Cuda {
    /// A device that queues its launches on a stream of cudarc's, in order with your cuBLAS and NCCL
    /// calls. Making and dropping it is cheap, and waits for nothing. Its launches on views can be
    /// captured in a CUDA graph, which, as always with cudarc, the buffers must outlive.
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
    /// If the shape reaches beyond the buffer or has a negative stride; if this device is not
    /// [from](Self::from_cudarc) a stream of the buffer's context; or if a CUDA graph is being
    /// captured while cudarc tracks events.
    pub fn view<'a, T: Element, D: Dimension>(
        &'a self,
        buffer: &'a impl DevicePtr<T>,
        shape: impl Into<StrideShape<D>>,
    ) -> Result<DeviceView<'a, T, D>, Error> {
        self.noted(buffer.device_ptr(self.stream_for(buffer)?), buffer.len(), shape.into())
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
    ) -> Result<DeviceViewMut<'a, T, D>, Error> {
        let (len, stream) = (buffer.len(), self.stream_for(buffer)?);
        self.noted(buffer.device_ptr_mut(stream), len, shape.into())
    }

    fn noted<T: Element, D: Dimension, const MUTABLE: bool>(
        &self,
        (address, guard): (u64, SyncOnDrop<'_>),
        len: usize,
        shape: StrideShape<D>,
    ) -> Result<DeviceView<'_, T, D, MUTABLE>, Error> {
        let mut view = self.guest(address, len, shape)?;
        view.home.notice = match &guard {
            SyncOnDrop::Record(it) => {
                it.map(|(event, _)| Notice::Record(event.cu_event().expose_provenance()))
            }
            SyncOnDrop::Sync(it) => it.map(|_| Notice::Wait),
        };
        Ok(view)
    }

    fn cudarc_stream(&self) -> Option<&CudaStream> {
        self.stream.owner()?.downcast_ref()
    }

    fn stream_for<T>(&self, buffer: &impl DeviceSlice<T>) -> Result<&CudaStream, Error> {
        let refuse = |reason| {
            Err(Error::Usage { message: format!("{self:?} cannot view this buffer{reason}") })
        };
        let Some(stream) =
            self.cudarc_stream().filter(|it| it.context() == buffer.stream().context())
        else {
            return refuse(
                "; make the device with `Cuda::from_cudarc`, from a stream of the buffer's context",
            );
        };
        if stream.context().is_managing_stream_synchronization()
            && self.stream.is_capturing().map_err(failure)?
        {
            return refuse(
                ", as cudarc would wait for an event from outside the CUDA graph; make the view before \
                 `begin_capture`, or call the context's `disable_event_tracking`",
            );
        }
        Ok(stream)
    }

    /// Tells cudarc of a launch on `arguments` that has just been queued.
    pub(super) fn give_notice(&self, arguments: &[Argument<'_>]) -> Result<(), Error> {
        let Some(stream) = self.cudarc_stream() else { return Ok(()) };
        let context = stream.context();
        for notice in arguments.iter().filter_map(|argument| argument.home?.notice) {
            let Notice::Record(event) = notice else { return self.synchronize() };
            if context.is_managing_stream_synchronization()
                && !self.stream.is_capturing().map_err(failure)?
            {
                let event = std::ptr::with_exposed_provenance_mut(event);
                // SAFETY: the argument borrows the buffer, which owns this event of this context.
                let record = || unsafe { result::event::record(event, stream.cu_stream()) };
                context.bind_to_thread().and_then(|()| record()).map_err(|error| {
                    Error::Device { message: format!("cudarc could not record a launch: {error}") }
                })?;
            }
        }
        Ok(())
    }
}
