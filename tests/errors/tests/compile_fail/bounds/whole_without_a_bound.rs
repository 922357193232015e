use tilewright::prelude::*;

#[kernel]
fn row_sums(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        let n = whole(N);
        y.store(m, x.load((m, n)).sum_over(n));
    }
}

fn main() {}
