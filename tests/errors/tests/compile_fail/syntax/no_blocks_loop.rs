use tilewright::prelude::*;

#[kernel]
fn copy(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in tiles(N) {
        y.store(n, x.load(n));
    }
}

fn main() {}
