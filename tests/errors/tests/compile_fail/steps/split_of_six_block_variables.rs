use tilewright::prelude::*;

#[kernel]
#[schedule(split_reduction(n = 4))]
fn total(x: &Tensor<f32, N>, y: &mut Tensor<f32, 2, 2, 2, 2, 2, 2>) {
    for (a, b, c, d, e, f) in blocks((0..2, 0..2, 0..2, 0..2, 0..2, 0..2)) {
        let mut sum = 0.0;
        for n in tiles(N) {
            sum += x.load(n).sum_over(n).scalar();
        }
        y.store((a, b, c, d, e, f), sum);
    }
}

fn main() {}
