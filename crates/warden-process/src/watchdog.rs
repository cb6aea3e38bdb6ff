//! A timer thread that acts when the process fails to renew a deadline, as when it is deadlocked.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How often the clock advances and the deadline is checked.
const TICK: Duration = Duration::from_millis(100);
/// The most that one tick adds to the clock. A longer gap means that the process was stopped, as
/// by Ctrl-Z, and that time must not count.
const LONGEST_TICK: Duration = Duration::from_millis(250);

/// A clock and a deadline, in milliseconds. They use no lock, which a fork could inherit as held.
#[derive(Default)]
struct State {
    now: AtomicU64,
    /// Zero while there is no deadline.
    deadline: AtomicU64,
    is_stopped: AtomicBool,
}

impl State {
    fn renew(&self, timeout: Option<Duration>) {
        let millis = |timeout: Duration| u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX);
        let deadline =
            timeout.map_or(0, |t| self.now.load(Relaxed).saturating_add(millis(t).max(1)));
        self.deadline.store(deadline, Relaxed);
    }

    /// Advances the clock. Returns whether the deadline has passed.
    fn tick(&self, elapsed: Duration) -> bool {
        let step = elapsed.min(LONGEST_TICK).as_millis() as u64;
        let now = self.now.fetch_add(step, Relaxed) + step;
        (1..=now).contains(&self.deadline.load(Relaxed))
    }
}

/// Keeps time in one thread, and runs a periodic check in another.
///
/// The check may block, for example on Python's GIL, without delaying the deadline.
pub struct Watchdog {
    state: Arc<State>,
    timer: Option<JoinHandle<()>>,
    checker: Option<JoinHandle<()>>,
    /// The threads do not exist in a fork of this process.
    owner: u32,
}

impl Watchdog {
    /// Calls `check` after each tick until it returns false, and `on_expiry` at most once.
    pub fn start(
        mut check: impl FnMut() -> bool + Send + 'static,
        on_expiry: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let mut this =
            Self { state: Arc::default(), timer: None, checker: None, owner: std::process::id() };
        let state = Arc::clone(&this.state);
        let checker = thread::Builder::new().name("warden-check".into()).spawn(move || {
            thread::park();
            while !state.is_stopped.load(Relaxed) && check() {
                thread::park();
            }
        })?;
        let (state, checker_thread) = (Arc::clone(&this.state), checker.thread().clone());
        this.checker = Some(checker);
        this.timer =
            Some(thread::Builder::new().name("warden-watchdog".into()).spawn(move || {
                while !state.is_stopped.load(Relaxed) {
                    let before = Instant::now();
                    thread::park_timeout(TICK);
                    if state.tick(before.elapsed()) {
                        return on_expiry();
                    }
                    checker_thread.unpark();
                }
            })?);
        Ok(this)
    }

    /// The time since the start, without the time for which the process was stopped.
    pub fn now(&self) -> Duration {
        Duration::from_millis(self.state.now.load(Relaxed))
    }

    /// Replaces the deadline with one that is `timeout` from now, or with none.
    pub fn renew(&self, timeout: Option<Duration>) {
        self.state.renew(timeout);
    }

    /// Ends both threads, and waits for a check that is in progress.
    pub fn stop(&mut self) {
        self.state.renew(None);
        self.state.is_stopped.store(true, Relaxed);
        for handle in [self.timer.take(), self.checker.take()].into_iter().flatten() {
            if self.owner == std::process::id() {
                handle.thread().unpark();
                let _ = handle.join();
            } else {
                std::mem::forget(handle);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn the_deadline_passes_only_if_it_is_not_renewed() {
        let state = State::default();
        assert!(!state.tick(TICK));
        for _ in 0..10 {
            state.renew(Some(TICK * 2));
            assert!(!state.tick(TICK));
        }
        assert!(state.tick(TICK));
        state.renew(None);
        assert!(!state.tick(TICK));
    }

    #[test]
    fn time_in_which_the_process_was_stopped_does_not_count() {
        let state = State::default();
        state.renew(Some(Duration::from_secs(1)));
        assert!(!state.tick(Duration::from_hours(1)));
    }

    #[test]
    fn the_shortest_and_longest_timeouts_are_deadlines() {
        let state = State::default();
        state.renew(Some(Duration::ZERO));
        assert!(state.tick(TICK));
        state.renew(Some(Duration::MAX));
        assert!(!state.tick(TICK));
    }

    #[test]
    fn a_blocked_check_does_not_delay_the_deadline() {
        let (unblock, blocked) = mpsc::channel::<()>();
        let (expire, expired) = mpsc::channel();
        let on_expiry = move || expire.send(()).unwrap();
        let mut watchdog = Watchdog::start(move || blocked.recv().is_ok(), on_expiry).unwrap();
        watchdog.renew(Some(TICK * 2));
        expired.recv_timeout(Duration::from_mins(1)).unwrap();
        drop(unblock);
        watchdog.stop();
    }
}
