//! Work on all cores, and the wish to stop it.

use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use signal_hook::consts::SIGINT;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on, Ctrl-C asks the search to stop, and a second one ends the process.
pub fn catch_interrupts() -> Result<(), String> {
    signal_hook::flag::register_conditional_default(SIGINT, Arc::clone(&INTERRUPTED))
        .and_then(|_| signal_hook::flag::register(SIGINT, Arc::clone(&INTERRUPTED)))
        .map(drop)
        .map_err(|error| format!("cannot catch Ctrl-C: {error}"))
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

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

/// A line on standard error: rewritten in place on a terminal, and otherwise repeated seldom.
pub struct Progress {
    shown_at: Instant,
    is_on_screen: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { shown_at: Instant::now(), is_on_screen: false }
    }

    pub fn show(&mut self, line: impl FnOnce() -> String) {
        let is_terminal = stderr().is_terminal();
        if self.shown_at.elapsed() >= Duration::from_millis(if is_terminal { 100 } else { 5000 }) {
            let (start, end) = if is_terminal { ("\r\x1b[K", "") } else { ("", "\n") };
            _ = write!(stderr(), "{start}{}{end}", line());
            (self.shown_at, self.is_on_screen) = (Instant::now(), is_terminal);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_on_screen {
            _ = write!(stderr(), "\r\x1b[K");
        }
    }
}
