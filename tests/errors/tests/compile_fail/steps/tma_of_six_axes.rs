use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_90, stage(x), tma(x))]
fn first(x: &Tensor<f32, 1, 1, 1, 1, 1, N>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load((0, 0, 0, 0, 0, n)));
    }
}

fn main() {}
