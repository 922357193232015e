//! The work of scheduling and emitting grows in step with the kernel. It is counted in allocations,
//! which every walk of the kernel makes, and which do not depend on the machine or its load.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tilewright_cpu::emit;
use tilewright_ir::Target;
use tilewright_model::backend;
use tilewright_schedule::{Scheduled, alternatives};
use tilewright_syntax::SourceFile;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations for a kernel with that many `copies` of `looped`, in all of its forms.
fn work(looped: &str, copies: usize, target: Target) -> u64 {
    let source = format!(
        "#[kernel(requires(D == 64))]
        fn many(
            a: &Tensor<f16, M, K>, b: &Tensor<f16, K, N>, c: &mut Tensor<f32, M, N>,
            q: &Tensor<f16, M, D>, keys: &Tensor<f16, K, D>,
        ) {{
            for (m, n) in blocks((tiles(M), tiles(N))) {{
                let d = whole(D);
                let mut acc = full((m, n), 0.0f32);
                {}
                c.store((m, n), acc);
            }}
        }}",
        looped.repeat(copies)
    );
    let definition = SourceFile::read(&source).unwrap().parse(0).unwrap().definition;
    let before = ALLOCATIONS.get();
    let found = alternatives(&definition, &definition.variants[0], target, &backend).unwrap();
    for scheduled in found.into_iter().flat_map(Scheduled::forms) {
        if target == Target::CPU && !scheduled.is_long_form {
            emit::rust(&scheduled, "runtime");
        } else if target.gpu().is_some() {
            tilewright_cuda::source_of(&definition, &scheduled).unwrap();
        }
    }
    ALLOCATIONS.get() - before
}

fn assert_near_linear(looped: &str) {
    let growth = [Target::CPU, Target::A100, Target::H100, Target::TRAINIUM].map(|target| {
        let [few, many] = [6, 60].map(|copies| work(looped, copies, target));
        (target, many as f64 / few as f64)
    });
    assert!(growth.iter().all(|&(_, times)| times < 12.0), "ten times the loops take {growth:?}");
}

#[test]
fn loops_of_products() {
    assert_near_linear("for k in tiles(K) { acc += a.load((m, k)).dot(b.load((k, n)), k); }");
}

#[test]
fn loops_of_chained_products() {
    assert_near_linear(
        "for j in tiles(K) {
            let scores = q.load((m, d)).dot(keys.load((j, d)), d);
            acc += scores.exp().cast::<f16>().dot(b.load((j, n)), j);
        }",
    );
}

#[test]
fn loops_of_reductions() {
    assert_near_linear("for k in tiles(K) { acc += a.load((m, k)).cast::<f32>().sum_over(k); }");
}
