use tilewright::prelude::*;

#[kernel]
fn smear(x: &Tensor<f32, N>, y: &mut Tensor<f32, { N + 1 }>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load(n));
        y.store(n + 1, x.load(n));
    }
}

fn main() {}
