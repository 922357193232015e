use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_80, stage(w), pipeline(n, stages = 2), hoist(w))]
fn rows(w: &Tensor<f32, M>, y: &mut Tensor<f32, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store((m, n), w.load(m));
        }
    }
}

fn main() {}
