//! A GPU's defaults suit launches with few columns or few blocks, as the model sees them.

use tilewright_ir::Target;
use tilewright_model::{backend, predict};
use tilewright_schedule::alternatives;

use crate::{SCALE, parse, predicted, problem};

const COLUMN_SUMS: &str = "
    fn sums(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, N>) {
        for n in blocks(tiles(N)) {
            let mut sum = full(n, 0.0f32);
            for m in tiles(M) { sum += x.load((m, n)).sum_over(m); }
            y.store(n, sum);
        }
    }";

const RECURRENCE: &str = "
    fn smooth(x: &Tensor<f32, M, N>, y: &mut Tensor<f32, M, N>) {
        for n in blocks(tiles(N)) {
            let mut state = full(n, 0.0f32);
            for t in 0..M {
                state = state * 0.9 + x.load((t, n));
                y.store((t, n), state);
            }
        }
    }";

#[test]
fn the_default_of_such_a_launch_beats_the_usual_tile() {
    for (function, shape, usual) in [
        (SCALE, "M=4000000 N=3", "tile(m = 8, n = 128)"),
        (COLUMN_SUMS, "M=8192 N=2048", "tile(m = 32, n = 128)"),
        (RECURRENCE, "M=2048 N=4096", "tile(n = 1024)"),
        (RECURRENCE, "M=2048 N=40000", "tile(n = 1024)"),
    ] {
        let (definition, launch) =
            (parse(&format!("#[kernel] {function}")), problem(function, shape));
        for target in [Target::A100, Target::H100] {
            let all = alternatives(&definition, &definition.variants[0], target, &backend).unwrap();
            let chosen = all.iter().find(|it| launch.satisfies(&it.guards)).unwrap();
            let gain = predicted(function, usual, target, shape).seconds
                / predict(chosen, &launch).unwrap().seconds;
            assert!(gain > 1.5, "{shape} on {target}: {gain}");
        }
    }
}
