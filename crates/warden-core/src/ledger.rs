//! The one record of which tests have a result.

use crate::TestIndex;
use crate::record::{Outcome, Sample};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("test {0} was given a second result")]
pub struct CountedTwice(pub TestIndex);

#[derive(Clone, Copy, Debug)]
enum Entry {
    Open {
        lost_attempts: u16,
    },
    Ran(Sample),
    /// Failed because no worker could start it, which says nothing about the test.
    Abandoned,
}

#[derive(Debug, Default)]
pub struct Ledger {
    entries: Vec<Entry>,
}

impl Ledger {
    pub fn new(tests: usize) -> Self {
        Self { entries: vec![Entry::Open { lost_attempts: 0 }; tests] }
    }

    pub fn record(
        &mut self,
        test: TestIndex,
        outcome: Outcome,
        seconds: f64,
    ) -> Result<(), CountedTwice> {
        self.close(test, Entry::Ran(Sample { outcome, seconds: seconds as f32 }))
    }

    pub fn abandon(&mut self, test: TestIndex) -> Result<(), CountedTwice> {
        self.close(test, Entry::Abandoned)
    }

    fn close(&mut self, test: TestIndex, entry: Entry) -> Result<(), CountedTwice> {
        if !matches!(self.entries[test], Entry::Open { .. }) {
            return Err(CountedTwice(test));
        }
        self.entries[test] = entry;
        Ok(())
    }

    /// The test went down with its worker after this many attempts in all, and will run again.
    pub fn reopen(&mut self, test: TestIndex, attempts: u16) {
        if let Entry::Open { lost_attempts } = &mut self.entries[test] {
            *lost_attempts = attempts;
        }
    }

    pub fn lost_attempts(&self, test: TestIndex) -> u16 {
        match self.entries[test] {
            Entry::Open { lost_attempts } => lost_attempts,
            _ => 0,
        }
    }

    pub fn without_result(&self) -> usize {
        self.entries.iter().filter(|entry| matches!(entry, Entry::Open { .. })).count()
    }

    pub fn samples(&self) -> impl Iterator<Item = (TestIndex, Sample)> {
        self.entries.iter().enumerate().filter_map(|(test, entry)| match entry {
            Entry::Ran(sample) => Some((test, *sample)),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_result_is_refused_and_the_first_stands() {
        let mut ledger = Ledger::new(2);
        ledger.record(1, Outcome::Failed, 1.0).unwrap();
        assert_eq!(ledger.record(1, Outcome::Passed, 2.0), Err(CountedTwice(1)));
        assert_eq!(ledger.abandon(1), Err(CountedTwice(1)));
        let failed = Sample { outcome: Outcome::Failed, seconds: 1.0 };
        assert_eq!(ledger.samples().collect::<Vec<_>>(), [(1, failed)]);
        assert_eq!(ledger.without_result(), 1);
    }
}
