use tilewright::prelude::*;

#[kernel]
fn double(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        let twice = |tile| tile * 2.0;
        y.store(n, twice(x.load(n)));
    }
}

fn main() {}
