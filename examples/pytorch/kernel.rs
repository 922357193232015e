use tilewright::prelude::*;

/// `y = silu(gate) * up`, computed in `f32`.
#[kernel(specialize(T = [f32, f16, bf16]))]
pub fn swiglu<T: Float>(gate: &Tensor<T, M, N>, up: &Tensor<T, M, N>, y: &mut Tensor<T, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let g = gate.load((m, n)).cast::<f32>();
        y.store((m, n), (g * g.sigmoid() * up.load((m, n)).cast::<f32>()).cast());
    }
}
