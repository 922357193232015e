//! Faults that the random tests have found, each as a small kernel.

use tilewright_ir::Target;

use crate::trial::check;

/// NVRTC reads the three staged weights with one load of four.
#[test]
fn the_spare_element_of_a_widened_load_is_no_hazard() {
    let kernel = "fn grey(w: &Tensor<i8, 1, 3>, x: &Tensor<i8, 3, K>, y: &mut Tensor<i32, 1>) {
        for m in blocks(tiles(1)) {
            let mut sum = full(m, 0i32);
            for k in tiles(K) {
                let d = whole(3);
                sum += w.load((m, d)).dot(x.load((d, k)), d).sum_over(k);
            }
            y.store(m, sum);
        }
    }";
    check(kernel, "stage(w, x)", Target::A100, &["K=140"]);
}

/// No barrier lies between the two runs of `k`, as each iteration hands its slot to the producer.
#[test]
fn a_producer_may_refill_a_ring_without_a_barrier() {
    let kernel = "fn twice(x: &Tensor<f32, M, K>, y: &mut Tensor<f32, M>) {
        for m in blocks(tiles(M)) {
            let mut sum = full(m, 0.0f32);
            for _round in 0..2 {
                for k in tiles(K) {
                    sum += x.load((m, k)).sum_over(k);
                }
            }
            y.store(m, sum);
        }
    }";
    let steps = "tile(m = 32, k = 16), stage(x), pipeline(k, stages = 3), tma(x), warp_specialize";
    check(kernel, steps, Target::H100, &["M=32 K=16"]);
}
