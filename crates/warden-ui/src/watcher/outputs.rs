//! Recognises the files that a run changes through a subprocess or through native code.
//!
//! No system tells an ordinary user which process has changed a file, so such a change looks like a
//! save, and restarts the run. The run then repeats the change at the same point, which a person
//! does not. After a few such repeats the file counts as an output, and restarts no further run.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// The kind of step that came before a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The run started a program.
    Spawn,
    /// The run read the file, or began.
    Other,
}

/// How long after a step of the run a file changed.
#[derive(Clone, Debug)]
pub struct Delay {
    pub cause: Cause,
    /// The test that took the step.
    pub test: String,
    pub seconds: f64,
}

impl Delay {
    fn is_like(&self, other: &Self) -> bool {
        let tolerance = 0.25 + 0.1 * self.seconds;
        (self.cause, &self.test) == (other.cause, &other.test)
            && (self.seconds - other.seconds).abs() <= tolerance
    }

    /// In how many runs in a row the delay must be seen. A person can save at the same point of
    /// two or three runs by chance, and few programs write from native code.
    fn runs_needed(&self) -> usize {
        if self.cause == Cause::Spawn { 4 } else { 6 }
    }
}

/// The latest run that changed a file, and in how many runs in a row each of its delays was seen.
struct Streak {
    run: u64,
    delays: Vec<(Delay, usize)>,
}

/// The files that are known or suspected to be changed by every run.
#[derive(Default)]
pub struct Outputs {
    streaks: HashMap<PathBuf, Streak>,
    known: HashSet<PathBuf>,
}

impl Outputs {
    pub fn contains(&self, path: &Path) -> bool {
        self.known.contains(path)
    }

    /// Records that `path` has changed during a run. Only the first change in each run counts.
    pub fn record_change(&mut self, path: &Path, run: u64, delays: Vec<Delay>) {
        let earlier = match self.streaks.get(path) {
            Some(streak) if streak.run == run => return,
            streak => streak.map_or(&[][..], |streak| &streak.delays),
        };
        let count = |delay: Delay| {
            let repeats = earlier.iter().filter(|(before, _)| before.is_like(&delay));
            let runs = 1 + repeats.map(|(_, runs)| *runs).max().unwrap_or(0);
            (delay, runs)
        };
        let delays: Vec<_> = delays.into_iter().map(count).collect();
        if delays.iter().any(|(delay, runs)| *runs >= delay.runs_needed()) {
            self.known.insert(path.to_owned());
        }
        self.streaks.insert(path.to_owned(), Streak { run, delays });
    }

    /// A file that a run of every test has left alone is no output.
    pub fn keep_only_changed_in(&mut self, run: u64) {
        self.streaks.retain(|_, streak| streak.run == run);
        self.known.retain(|path| self.streaks.contains_key(path));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a file is an output after changing once in each run, with these tests and delays.
    fn is_output(cause: Cause, changes: &[(&str, f64)]) -> bool {
        let mut outputs = Outputs::default();
        for (run, &(test, seconds)) in changes.iter().enumerate() {
            let delay = Delay { cause, test: test.into(), seconds };
            outputs.record_change("a".as_ref(), run as u64, vec![delay]);
        }
        outputs.contains("a".as_ref())
    }

    #[test]
    fn a_change_at_the_same_point_of_each_run_is_an_output() {
        assert!(!is_output(Cause::Spawn, &[("t", 0.1); 3]));
        assert!(is_output(Cause::Spawn, &[("t", 0.1), ("t", 0.2), ("t", 0.1), ("t", 0.2)]));
        assert!(!is_output(Cause::Other, &[("t", 1.0); 5]));
        assert!(is_output(Cause::Other, &[("t", 1.0); 6]));
    }

    #[test]
    fn saves_at_other_points_never_are() {
        assert!(!is_output(Cause::Spawn, &[("a", 0.1), ("b", 0.1), ("a", 0.1), ("a", 0.1)]));
        assert!(!is_output(Cause::Spawn, &[("t", 3.0), ("t", 7.0), ("t", 3.0), ("t", 1.0)]));
    }

    #[test]
    fn an_output_is_forgotten_when_a_whole_run_leaves_it_alone() {
        let mut outputs = Outputs::default();
        for run in [1, 1, 2, 3, 4] {
            assert!(!outputs.contains("a".as_ref()));
            let delay = Delay { cause: Cause::Spawn, test: String::new(), seconds: 0.0 };
            outputs.record_change("a".as_ref(), run, vec![delay]);
        }
        outputs.keep_only_changed_in(4);
        assert!(outputs.contains("a".as_ref()));
        outputs.keep_only_changed_in(5);
        assert!(!outputs.contains("a".as_ref()));
    }
}
