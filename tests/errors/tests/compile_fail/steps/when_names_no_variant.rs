use tilewright::prelude::*;

#[kernel(specialize(T = [f32, f16]))]
#[schedule(when(T = [f64]), tile(n = 64))]
fn clear<T: Float>(x: &mut Tensor<T, N>) {
    for n in blocks(tiles(N)) {
        x.store(n, T::ZERO);
    }
}

fn main() {}
