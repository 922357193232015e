use tilewright::prelude::*;

#[kernel]
fn relu(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        if x.load(n).gt(0.0) {
            y.store(n, x.load(n));
        }
    }
}

fn main() {}
