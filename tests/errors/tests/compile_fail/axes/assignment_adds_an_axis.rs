use tilewright::prelude::*;

#[kernel]
fn row_sums(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        let mut sum = full(m, 0.0f32);
        for n in tiles(N) {
            sum += x.load((m, n));
        }
        y.store(m, sum);
    }
}

fn main() {}
