use tilewright::prelude::*;

#[kernel]
fn first_column(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        y.store(m, x.load((m, 0)));
    }
}

fn main() {}
