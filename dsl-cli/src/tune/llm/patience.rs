//! Decides how long to wait for a server that is busy, and when to give up on it.

use std::time::Duration;

/// Limits on requests are mostly for a minute.
const ALL_PAUSES: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(12);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const FEW_TRIES: u32 = 4;

/// Whether a failure may pass.
#[derive(Clone, Copy)]
pub enum Outlook {
    Hopeless,
    /// Each try may be billed and has cost a long wait, so there is only one more.
    Slow,
    /// Nothing has answered yet, so the URL may be wrong.
    Doubtful,
    /// With the pause that the server asks for.
    Passing(Option<Duration>),
}

/// The failures of one request.
#[derive(Default)]
pub struct Patience {
    pub tries: u32,
    timeouts: u32,
    paused: Duration,
}

impl Patience {
    /// The pause before another try, if there is to be one.
    pub fn after(&mut self, outlook: Outlook) -> Option<Duration> {
        let backoff = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.tries));
        let backoff = backoff.min(LONGEST_BACKOFF).mul_f64(1.0 + fastrand::f64() / 4.0);
        self.tries += 1;
        let is_early = self.tries < FEW_TRIES;
        let pause = match outlook {
            Outlook::Hopeless => None,
            Outlook::Slow => {
                self.timeouts += 1;
                (self.timeouts < 2).then_some(backoff)
            }
            Outlook::Doubtful => is_early.then_some(backoff),
            Outlook::Passing(asked) => Some(asked.unwrap_or_default().max(backoff))
                .filter(|&pause| pause <= LONGEST_PAUSE && (is_early || self.paused < ALL_PAUSES)),
        }?;
        self.paused += pause;
        Some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(outlook: Outlook) -> Vec<f64> {
        let mut patience = Patience::default();
        std::iter::from_fn(|| patience.after(outlook)).map(|it| it.as_secs_f64()).collect()
    }

    #[test]
    fn a_busy_server_is_tried_for_about_a_minute() {
        for asked in [None, Some(Duration::ZERO), Some(Duration::from_secs(1))] {
            let pauses = pauses(Outlook::Passing(asked));
            assert!(
                (60.0..=75.0).contains(&pauses.iter().sum()) && pauses.len() <= 10,
                "{pauses:?}"
            );
        }
        assert_eq!(pauses(Outlook::Passing(Some(Duration::from_secs(90)))), [90.0; 3]);
        let others = [Outlook::Passing(Some(Duration::MAX)), Outlook::Slow, Outlook::Doubtful];
        assert_eq!(others.map(|it| pauses(it).len()), [0, 1, 3]);
    }
}
