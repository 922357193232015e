use tilewright::prelude::*;

#[kernel(specialize(T = [f16, f64]))]
fn clear<T: Float<Acc = f32>>(x: &mut Tensor<T, N>) {
    for n in blocks(tiles(N)) {
        x.store(n, T::ZERO);
    }
}

fn main() {}
