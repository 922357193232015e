use tilewright::prelude::*;

#[kernel]
#[schedule(split_reduction(n = 4))]
fn rows(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store((m, n), x.load((m, n)));
        }
    }
}

fn main() {}
