use tilewright::prelude::*;

#[kernel]
fn copy(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        y.store((m, n), x.load(m));
    }
}

fn main() {}
