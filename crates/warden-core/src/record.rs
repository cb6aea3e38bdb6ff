//! A test's recent results, and what they say about it.

use serde::{Deserialize, Serialize};
use warden_protocol::outcome::TestOutcome;

/// How many results are kept for each test and fixture.
pub const KEPT: usize = 20;

/// This many failures in a row make a test broken, not flaky.
const BROKEN_AFTER: usize = 3;

/// The outcome of one attempt, as the history stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
}

impl Outcome {
    /// The byte that stands for the outcome in the history file.
    pub fn letter(self) -> u8 {
        match self {
            Self::Passed => b'P',
            Self::Failed => b'F',
            Self::Skipped => b'S',
        }
    }

    /// What the history keeps of a test's outcome, oldest first. A flaky pass is both its attempts.
    pub fn of(outcome: TestOutcome) -> &'static [Self] {
        match outcome {
            TestOutcome::Passed => &[Self::Passed],
            TestOutcome::Flaky => &[Self::Failed, Self::Passed],
            TestOutcome::Failed => &[Self::Failed],
            TestOutcome::Skipped => &[Self::Skipped],
        }
    }

    pub fn from_letter(letter: u8) -> Option<Self> {
        [Self::Passed, Self::Failed, Self::Skipped].into_iter().find(|o| o.letter() == letter)
    }
}

/// One past result of a test, or of a fixture's set-up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub outcome: Outcome,
    pub seconds: f32,
}

/// The median duration. A skip says little about a real run, so skips count only if all are skips.
pub fn median_seconds(samples: &[Sample]) -> Option<f64> {
    let ran = samples.iter().any(|s| s.outcome != Outcome::Skipped);
    let mut seconds: Vec<f32> = samples
        .iter()
        .filter(|s| !ran || s.outcome != Outcome::Skipped)
        .map(|s| s.seconds)
        .collect();
    seconds.sort_by(f32::total_cmp);
    let upper = seconds.get(seconds.len() / 2)?;
    let lower = seconds[(seconds.len() - 1) / 2];
    Some(f64::from(lower.midpoint(*upper)))
}

/// Whether a record, newest first, shows both passes and failures, and is not simply broken.
pub fn is_flaky(samples: &[Sample]) -> bool {
    let outcomes = || samples.iter().map(|s| s.outcome).filter(|&o| o != Outcome::Skipped);
    outcomes().take(BROKEN_AFTER).any(|o| o == Outcome::Passed)
        && outcomes().any(|o| o == Outcome::Failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(newest_first: &str) -> Vec<Sample> {
        let sample = |(n, letter)| Sample {
            outcome: Outcome::from_letter(letter).unwrap(),
            seconds: n as f32,
        };
        newest_first.bytes().enumerate().map(sample).collect()
    }

    #[test]
    fn flaky_needs_a_failure_and_a_recent_pass() {
        for flaky in ["PF", "FP", "FFP", "FSSSP", "PPPPPF"] {
            assert!(is_flaky(&record(flaky)), "{flaky}");
        }
        for steady in ["", "PPP", "FF", "FFFP", "FSFSFP", "SP"] {
            assert!(!is_flaky(&record(steady)), "{steady}");
        }
    }

    #[test]
    fn median_leaves_out_skips_unless_there_is_nothing_else() {
        assert_eq!(median_seconds(&record("")), None);
        assert_eq!(median_seconds(&record("SSSPF")), Some(3.5));
        assert_eq!(median_seconds(&record("SSS")), Some(1.0));
    }
}
