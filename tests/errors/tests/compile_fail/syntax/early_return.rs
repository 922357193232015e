use tilewright::prelude::*;

#[kernel]
fn copy(skip: bool, x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        if skip {
            return;
        }
        y.store(n, x.load(n));
    }
}

fn main() {}
