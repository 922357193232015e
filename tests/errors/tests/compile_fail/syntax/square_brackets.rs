use tilewright::prelude::*;

#[kernel]
fn copy(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for i in blocks(0..N) {
        y.store(i, x[i]);
    }
}

fn main() {}
