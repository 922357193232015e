//! Faults that the random tests have found, each as a small kernel.

use tilewright_draw::{backend, parse};
use tilewright_ir::Target;
use tilewright_schedule::apply;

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

/// The small dot made a block one warp. With 640 elements for each thread, NVRTC ran for minutes.
#[test]
fn a_tile_that_swamps_its_threads_is_refused_with_a_fix() {
    let kernel = "fn spread(w: &Tensor<i32, M, 2>, x: &Tensor<i8, 32, M, 20>, y: &mut Tensor<f32, 32, M, 20>) {
        for m in blocks(tiles(M)) {
            let (k, e, d) = (whole(2), whole(32), whole(20));
            let length = w.load((m, k)).dot(w.load((m, k)), k);
            y.scatter_add((e, m, 19 - d), x.load((e, m, d)).cast::<f32>() + length.cast::<f32>());
        }
    }";
    for size in [32, 25] {
        let definition =
            parse(&format!("#[kernel] #[schedule(tile(m = {size}), warps(m = 1))] {kernel}"));
        let (kernel, schedule) = (&definition.variants[0].kernel, &definition.schedules[0]);
        let refusal = apply(kernel, schedule, Target::GTX_1080, &backend, &mut |_| ()).err();
        let refusal = refusal.expect("it is refused").to_string();
        for part in ["each of 32 threads", "smaller sizes in `tile`", "more threads with `warps`"] {
            assert!(refusal.contains(part), "{refusal}");
        }
    }
    check(kernel, "tile(m = 1), warps(m = 1)", Target::GTX_1080, &["M=2"]);
}
