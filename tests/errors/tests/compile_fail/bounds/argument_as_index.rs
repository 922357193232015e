use tilewright::prelude::*;

#[kernel]
fn append(x: &Tensor<f32, D>, pos: usize, cache: &mut Tensor<f32, S, D>) {
    for d in blocks(tiles(D)) {
        cache.store((pos, d), x.load(d));
    }
}

fn main() {}
