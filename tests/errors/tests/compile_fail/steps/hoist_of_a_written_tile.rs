use tilewright::prelude::*;

#[kernel]
#[schedule(hoist(y))]
fn rows(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store(m, y.load(m) + x.load((m, n)).sum_over(n));
        }
    }
}

fn main() {}
