use tilewright::prelude::*;

#[kernel]
#[schedule(tile(d = 16))]
fn clear(x: &mut Tensor<f32, M, 64>) {
    for m in blocks(tiles(M)) {
        let d = whole(64);
        x.store((m, d), 0.0);
    }
}

fn main() {}
