//! Launches from many threads at once.

use std::sync::Barrier;
use std::thread;

use rayon::prelude::*;
use tilewright::ndarray::prelude::*;
use tilewright::prelude::*;
use tilewright_kernels::matmul;

/// Each with an extent that is quick there. On the CPU it makes work for several threads.
fn devices() -> [(Box<dyn Device>, usize); 3] {
    [
        (Box::new(Cpu::new().with_threads(4)), 300),
        (Box::new(Sim::new(Target::TRAINIUM)), 20),
        (Box::new(Cuda::emulated(Target::A100).unwrap()), 20),
    ]
}

/// Each `caller` has a shape and a result of its own, so any mix-up of working memory shows.
fn multiply(device: &dyn Device, size: usize, caller: usize) {
    let (m, depth) = (size + caller, 40 + 4 * caller);
    let a = Array::from_shape_fn((m, depth), |(i, _)| (i + caller) as f32);
    let b = Array::from_shape_fn((depth, size), |(_, j)| (j % 7) as f32);
    let mut c = Array::from_elem((m, size), f32::NAN);
    matmul(device, &a, &b, &mut c).unwrap();
    let expected = Array::from_shape_fn(c.dim(), |(i, j)| ((i + caller) * (j % 7) * depth) as f32);
    assert_eq!(c, expected, "caller {caller} on {device:?}");
}

#[test]
fn eight_threads_launch_at_once() {
    for (device, size) in &devices() {
        let start = &Barrier::new(8);
        thread::scope(|scope| {
            for caller in 0..8 {
                scope.spawn(move || {
                    start.wait();
                    (0..3).for_each(|_| multiply(device, *size, caller));
                });
            }
        });
    }
}

#[test]
fn the_tasks_of_a_rayon_pool_launch() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for (device, size) in &devices() {
        let launch = |caller| multiply(device, *size, caller);
        let nested = |caller| rayon::join(|| launch(caller), || launch(caller + 8)).0;
        pool.install(|| (0..8).into_par_iter().for_each(nested));
    }
}
