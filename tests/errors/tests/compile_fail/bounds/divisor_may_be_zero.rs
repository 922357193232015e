use tilewright::prelude::*;

#[kernel]
fn repeat(x: &Tensor<f32, G>, y: &mut Tensor<f32, H>) {
    for h in blocks(0..H) {
        y.store(h, x.load(h % G));
    }
}

fn main() {}
