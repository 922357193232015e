use tilewright::prelude::*;

#[kernel]
fn row_sums(x: &Tensor<f32, M, 8, 8>, y: &mut Tensor<f32, M, 8>) {
    for m in blocks(tiles(M)) {
        let (i, j) = (whole(8), whole(8));
        y.store((m, i), x.load((m, i, j)).sum_over(i));
    }
}

fn main() {}
