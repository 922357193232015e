use tilewright::prelude::*;

#[kernel]
fn differences(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load(n) - x.load(n - 1));
    }
}

fn main() {}
