use tilewright::prelude::*;

#[kernel]
fn clear(x: &Tensor<f32, { L + 3 }>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, 0.0);
    }
}

fn main() {}
