use tilewright::prelude::*;

#[kernel]
fn copy(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load(n).scalar());
    }
}

fn main() {}
