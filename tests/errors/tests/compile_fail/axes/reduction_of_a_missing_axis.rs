use tilewright::prelude::*;

#[kernel]
fn row_max(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store(m, y.load(m).max_over(n));
        }
    }
}

fn main() {}
