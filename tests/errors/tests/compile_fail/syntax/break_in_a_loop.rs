use tilewright::prelude::*;

#[kernel]
fn first_column(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M>) {
    for m in blocks(tiles(M)) {
        for i in 0..N {
            y.store(m, x.load((m, i)));
            break;
        }
    }
}

fn main() {}
