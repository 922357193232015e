//! Catches Ctrl-C, so that a search can stop and still report the best that it has found.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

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
