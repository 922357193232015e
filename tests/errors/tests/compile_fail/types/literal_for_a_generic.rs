use tilewright::prelude::*;

#[kernel]
fn halve<T: Float>(x: &mut Tensor<T, N>) {
    for n in blocks(tiles(N)) {
        x.store(n, x.load(n) * 0.5);
    }
}

fn main() {}
