use tilewright::prelude::*;

#[kernel]
fn blur(x: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        x.store(n, x.load_or(n - 1, 0.0) + x.load(n));
    }
}

fn main() {}
