use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_80, stage(x), pipeline(n, stages = 2), stage(rows))]
fn pick(x: &Tensor<f32, R, N>, rows: &Tensor<i32, M>, y: &mut Tensor<f32, M, N>) {
    for m in blocks(tiles(M)) {
        for n in tiles(N) {
            y.store((m, n), x.load_or((rows.load(m), n), 0.0));
        }
    }
}

fn main() {}
