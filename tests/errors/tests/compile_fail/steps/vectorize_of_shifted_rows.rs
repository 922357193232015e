use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_80, vectorize(x))]
fn shift(x: &Tensor<f32, M, { N + 1 }>, y: &mut Tensor<f32, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store((m, n), x.load((m, n + 1)) + y.load((m, n)));
        }
    }
}

fn main() {}
