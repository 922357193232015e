use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_80, vectorize(x))]
fn chase(x: &Tensor<i64, N>, y: &mut Tensor<i64, N>) {
    for n in blocks(tiles(N)) {
        let mut at = n.index();
        for hop in 0..4 {
            at = x.load_or(at + hop, 0);
        }
        y.store(n, at);
    }
}

fn main() {}
