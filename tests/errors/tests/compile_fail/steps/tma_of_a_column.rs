use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_90, stage(x), tma(x))]
fn column(x: &Tensor<f32, N, 4>, y: &mut Tensor<f32, N>) {
    for n in blocks(tiles(N)) {
        y.store(n, x.load((n, 0)));
    }
}

fn main() {}
