use tilewright::prelude::*;

#[kernel]
fn last_column(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        let mut at = 0;
        for _ in 0..N {
            y.store(m, x.load((m, at)));
            at += 1;
        }
    }
}

fn main() {}
