//! Spreads the tuner's work over all cores, on threads whose stacks are deep enough to compile on.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let builder = ThreadPoolBuilder::new().num_threads(cores);
    builder.stack_size(tilewright_syntax::STACK_BYTES).build().expect("the system starts threads")
});

pub fn cores() -> usize {
    POOL.current_num_threads()
}

/// `work` on each of `items`, with the results in their order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    POOL.install(|| items.par_iter().with_max_len(1).map(&work).collect())
}
