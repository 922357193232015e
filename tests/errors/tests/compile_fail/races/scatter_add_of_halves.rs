use tilewright::prelude::*;

#[kernel]
fn histogram(ids: &Tensor<i32, N>, y: &mut Tensor<f16, B>) {
    for n in blocks(tiles(N)) {
        y.scatter_add(ids.load(n), f16::ONE);
    }
}

fn main() {}
