use tilewright::prelude::*;

#[kernel]
fn widen(x: &Tensor<f16, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        let wide = x.load(n).cast();
        y.store(n, wide);
    }
}

fn main() {}
