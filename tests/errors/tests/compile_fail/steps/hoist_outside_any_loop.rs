use tilewright::prelude::*;

#[kernel]
#[schedule(hoist(y))]
fn rows(y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        y.store(m, y.load(m) * 2.0);
    }
}

fn main() {}
