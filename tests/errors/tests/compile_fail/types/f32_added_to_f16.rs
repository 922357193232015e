use tilewright::prelude::*;

#[kernel]
fn row_sums(x: &Tensor<f32, M, N>, y: &mut Tensor<f16, M>) {
    for m in blocks(tiles(M)) {
        let mut acc = full(m, f16::ZERO);
        for n in tiles(N) {
            acc += x.load((m, n)).sum_over(n);
        }
        y.store(m, acc);
    }
}

fn main() {}
