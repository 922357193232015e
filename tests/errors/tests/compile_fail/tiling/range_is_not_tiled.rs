use tilewright::prelude::*;

#[kernel]
#[schedule(tile(b = 4))]
fn clear(x: &mut Tensor<f32, B, N>) {
    for (b, n) in blocks((0..B, tiles(N))) {
        x.store((b, n), 0.0);
    }
}

fn main() {}
