use tilewright::prelude::*;

#[kernel]
fn last_column(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        y.store(m, x.load_or((m, N - 1), 0.0));
    }
}

fn main() {}
