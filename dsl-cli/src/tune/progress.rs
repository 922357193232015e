//! Shows on standard error how far a search has come.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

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
