use tilewright::prelude::*;

const GAIN: f32 = 2.0;

#[kernel]
fn scale(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load(n) * GAIN);
    }
}

fn main() {}
