//! Work on all cores.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// `work` on each of `items`, with the results in their order.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(places.map_while(|place| Some((place, work(items.get(place)?)))))
    };
    let mut done = thread::scope(|scope| {
        let builder = || thread::Builder::new().stack_size(crate::STACK_BYTES);
        let helpers = (1..cores().min(items.len())).map(|_| builder().spawn_scoped(scope, take));
        let helpers = Vec::from_iter(helpers.flatten());
        let mut done = take();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|&(place, _)| place);
    done.into_iter().map(|(_, result)| result).collect()
}
