use tilewright::prelude::*;

#[schedule(tile(n = 64))]
#[kernel]
fn clear(x: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        x.store(n, 0.0);
    }
}

fn main() {}
