use tilewright::prelude::*;

#[kernel]
fn halve(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, { N / 2 }>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store((m, n / 2), x.load((m, n)));
        }
    }
}

fn main() {}
