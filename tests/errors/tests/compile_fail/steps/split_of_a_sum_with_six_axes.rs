use tilewright::prelude::*;

#[kernel]
#[schedule(split_reduction(n = 4))]
fn total(x: &Tensor<f32, N>, y: &mut Tensor<f32, 2, 2, 2, 2, 2, 2>) {
    for () in blocks(()) {
        let (a, b, c, d, e, f) = (whole(2), whole(2), whole(2), whole(2), whole(2), whole(2));
        let mut sum = full((a, b, c, d, e, f), 0.0);
        for n in tiles(N) {
            sum += x.load(n).sum_over(n);
        }
        y.store((a, b, c, d, e, f), sum);
    }
}

fn main() {}
