use tilewright::prelude::*;

#[kernel]
fn normalise(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for (m, n) in blocks((tiles(M), tiles(N))) {
        let row = x.load((m, n));
        y.store((m, n), row / row.sum_over(n));
    }
}

fn main() {}
