//! A Tilewright kernel as a custom op of candle, on its CPU and CUDA tensors, with no copy.

use candle_core::{CpuStorage, CustomOp2, Error, Layout, Result, Shape, Tensor as CandleTensor};
use tilewright::ndarray::{ArrayView, ArrayViewMut, Ix2, ShapeBuilder, StrideShape};
use tilewright::prelude::{Cpu, kernel};

#[kernel]
fn gated(gate: &Tensor<f32, M, N>, up: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let g = gate.load((m, n));
        y.store((m, n), g * g.sigmoid() * up.load((m, n)));
    }
}

/// `silu(gate) * up`, for `f32` matrices with any strides.
pub fn swiglu(gate: &CandleTensor, up: &CandleTensor) -> Result<CandleTensor> {
    gate.apply_op2_no_bwd(up, &Swiglu)
}

struct Swiglu;

fn strided(layout: &Layout) -> Result<StrideShape<Ix2>> {
    Ok(layout.shape().dims2()?.strides((layout.stride()[0], layout.stride()[1])))
}

impl CustomOp2 for Swiglu {
    fn name(&self) -> &'static str {
        "swiglu"
    }

    fn cpu_fwd(
        &self,
        gate: &CpuStorage,
        gate_layout: &Layout,
        up: &CpuStorage,
        up_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let [gate, up] = [(gate, gate_layout), (up, up_layout)].map(|(storage, layout)| {
            let elements = &storage.as_slice::<f32>()?[layout.start_offset()..];
            ArrayView::from_shape(strided(layout)?, elements).map_err(Error::wrap)
        });
        let shape = gate_layout.shape();
        let mut y = vec![0.0; shape.elem_count()];
        let mut out = ArrayViewMut::from_shape(shape.dims2()?, &mut y).map_err(Error::wrap)?;
        gated(&Cpu::new(), &gate?, &up?, &mut out).map_err(Error::wrap)?;
        Ok((CpuStorage::F32(y), shape.clone()))
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(
        &self,
        gate: &candle_core::CudaStorage,
        gate_layout: &Layout,
        up: &candle_core::CudaStorage,
        up_layout: &Layout,
    ) -> Result<(candle_core::CudaStorage, Shape)> {
        let (device, shape) = (&gate.device, gate_layout.shape());
        let gpu = tilewright::Cuda::from_cudarc(&device.cuda_stream()).map_err(Error::wrap)?;
        let gate = gate.as_cuda_slice::<f32>()?.slice(gate_layout.start_offset()..);
        let up = up.as_cuda_slice::<f32>()?.slice(up_layout.start_offset()..);
        let mut y = device.alloc_zeros::<f32>(shape.elem_count())?;
        gated(
            &gpu,
            &gpu.view(&gate, strided(gate_layout)?).map_err(Error::wrap)?,
            &gpu.view(&up, strided(up_layout)?).map_err(Error::wrap)?,
            &mut gpu.view_mut(&mut y, shape.dims2()?).map_err(Error::wrap)?,
        )
        .map_err(Error::wrap)?;
        Ok((candle_core::CudaStorage::wrap_cuda_slice(y, device.clone()), shape.clone()))
    }
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;

    #[test]
    fn it_agrees_with_candle_on_narrowed_transposed_and_broadcast_tensors() -> Result<()> {
        let device = if cfg!(feature = "cuda") { Device::new_cuda(0)? } else { Device::Cpu };
        let x = CandleTensor::randn(0f32, 1.0, (37, 74), &device)?;
        let (gate, rest) = (x.narrow(1, 0, 37)?, x.narrow(1, 37, 37)?);
        for up in [rest.clone(), rest.t()?, rest.narrow(0, 5, 1)?.broadcast_as((37, 37))?] {
            let error = (swiglu(&gate, &up)? - (gate.silu()? * &up)?)?.abs()?.max_all()?;
            assert!(error.to_scalar::<f32>()? < 1e-5);
        }
        let refusal = swiglu(&gate, &x).unwrap_err().to_string();
        assert!(refusal.contains("axis 1 of `up` has length 74"), "{refusal}");
        Ok(())
    }
}
