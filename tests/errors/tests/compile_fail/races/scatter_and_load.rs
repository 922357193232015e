use tilewright::prelude::*;

#[kernel]
fn permute(ids: &Tensor<i32, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.scatter(ids.load(n), y.load(n));
    }
}

fn main() {}
