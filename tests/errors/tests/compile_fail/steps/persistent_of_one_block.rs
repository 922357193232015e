use tilewright::prelude::*;

#[kernel]
#[schedule(target = sm_80, persistent)]
fn total(x: &Tensor<f32, 64>, y: &mut Tensor<f32>) {
    for () in blocks(()) {
        let n = whole(64);
        y.store((), x.load(n).sum_over(n));
    }
}

fn main() {}
