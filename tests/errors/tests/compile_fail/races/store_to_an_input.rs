use tilewright::prelude::*;

#[kernel]
fn clear(x: &Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        x.store(n, 0.0);
    }
}

fn main() {}
