use tilewright::prelude::*;

#[kernel]
fn shrink(x: &Tensor<f32, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        let mut tile = x.load(n);
        while tile.max_over(n).scalar() > 1.0 {
            tile /= 2.0;
        }
        y.store(n, tile);
    }
}

fn main() {}
