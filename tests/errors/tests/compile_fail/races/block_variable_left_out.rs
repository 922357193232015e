use tilewright::prelude::*;

#[kernel]
fn copy(x: &Tensor<f32, M>, z: &Tensor<f32, N>, y: &mut Tensor<f32, M>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        y.store(m, x.load(m));
    }
}

fn main() {}
