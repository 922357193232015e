use tilewright::prelude::*;

#[kernel]
fn narrow(x: &Tensor<f32, N>, y: &mut Tensor<f16, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load(n).exp());
    }
}

fn main() {}
