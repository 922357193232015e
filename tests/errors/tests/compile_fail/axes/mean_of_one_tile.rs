use tilewright::prelude::*;

#[kernel]
fn row_means(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store(m, x.load((m, n)).mean_over(n));
        }
    }
}

fn main() {}
