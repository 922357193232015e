use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_90, stage(x), pipeline(m, stages = 2), tma(x), warp_specialize)]
fn search(x: &Tensor<i32, M, N>, y: &mut Tensor<i32, M, N>) {
    for n in blocks(tiles(N)) {
        let mut row = 0i64;
        for round in 0..2 {
            for m in tiles(M) {
                y.store((m, n), x.load_or((m + row, n), 0));
            }
            row += round as i64 + 1;
        }
    }
}

fn main() {}
