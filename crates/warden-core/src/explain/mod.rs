//! Finds out why a test fails, from runs of it alone, after other tests, and beside them.
//!
//! The test in question is the *victim*. Other tests are known by their positions in the collection.

mod minimise;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::minimise::minimise;
use crate::TestIndex;

/// How often the victim runs alone at first, and how often in order to find a rate of failure.
/// The second of each pair is for steps that are quick.
const FIRST_SAMPLES: [usize; 2] = [3, 8];
const RATE_SAMPLES: [usize; 2] = [20, 100];
/// How often a finding is repeated, besides its confirmation, so that chance names no test.
const REPEATS: [usize; 2] = [2, 6];
/// The most new processes in which a random failure is looked for.
const MOST_CONFIRMATIONS: usize = 40;
const MOST_RIVALS: usize = 12;
const MOST_PAUSES: i32 = 6;

/// How the victim has ended in a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Failed,
    /// It was skipped, or not reached.
    Other,
}

/// One process that runs some tests, and then the victim.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub before: Vec<TestIndex>,
    /// The leaks that are undone before the victim starts. See [`Runner::find_leaks`].
    pub undo: Vec<usize>,
    /// Whether the process must not be a fork.
    pub is_new: bool,
}

/// Runs steps. An error, such as the end of the time limit, ends the search.
pub trait Runner {
    type Error;

    /// How many steps can run side by side.
    fn lanes(&self) -> usize;
    /// Whether a step with the victim alone takes only a moment.
    fn is_quick(&self) -> bool;
    /// Returns whether steps were forks until now.
    fn stop_forking(&mut self) -> bool;
    fn progress(&mut self, stage: &str, left: usize);
    fn run(&mut self, steps: &[Step]) -> Result<Vec<Outcome>, Self::Error>;
    /// Of tests that have run, those that may collide with the victim, the most likely first.
    fn rivals(&mut self, tests: &[TestIndex], have_overlapped: bool) -> Vec<TestIndex>;
    /// Runs the victim and `other` in two processes. With `pause` 0 they start together. Otherwise
    /// `other`, or the victim if it is negative, stands still after that many uses of a file or port
    /// while the second one runs. `None` if it has not that many.
    fn run_beside(
        &mut self,
        other: TestIndex,
        pause: i32,
        is_new: bool,
    ) -> Result<Option<Outcome>, Self::Error>;
    /// How many things the tests leave changed.
    fn find_leaks(&mut self, tests: &[TestIndex]) -> Result<usize, Self::Error>;
}

/// The lists in which culprits are looked for. None has the victim.
#[derive(Clone, Debug, Default)]
pub struct Suspects {
    /// From the record: what the victim's worker ran before it.
    pub on_worker: Vec<TestIndex>,
    /// From the record: what ran on other workers at the same time, and before it.
    pub overlapping: Vec<TestIndex>,
    pub elsewhere: Vec<TestIndex>,
    /// From the collection.
    pub earlier_in_file: Vec<TestIndex>,
    pub in_file: Vec<TestIndex>,
    pub earlier: Vec<TestIndex>,
    pub all: Vec<TestIndex>,
}

/// Why the victim fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    FailsAlone,
    /// `causes` are the leaks whose undoing takes the tests' effect away. Empty if none was found.
    FailsAfter {
        tests: Vec<TestIndex>,
        causes: Vec<usize>,
    },
    Needs {
        tests: Vec<TestIndex>,
        causes: Vec<usize>,
    },
    FailsBeside {
        tests: [TestIndex; 1],
    },
    FailsAtRandom {
        failures: usize,
        runs: usize,
    },
    /// `failures` were in forks, and no new process has confirmed them.
    NotReproduced {
        failures: usize,
        runs: usize,
    },
    /// It passed alone at first, and now always fails: a step has changed something for good.
    ChangedForGood,
    Skipped,
}

/// One search.
pub struct Search<'a, R> {
    runner: &'a mut R,
    suspects: &'a Suspects,
    /// The victim's outcomes when it ran alone, oldest first.
    alone: Vec<Outcome>,
    /// What is confirmed so far, for a search that is cut short.
    pub confirmed: Option<Verdict>,
}

type Found<R> = Result<Option<Verdict>, <R as Runner>::Error>;

impl<'a, R: Runner> Search<'a, R> {
    pub fn new(runner: &'a mut R, suspects: &'a Suspects) -> Self {
        Self { runner, suspects, alone: Vec::new(), confirmed: None }
    }

    pub fn run(&mut self) -> Result<Verdict, R::Error> {
        loop {
            if let Some(verdict) = self.look_for_cause()? {
                return Ok(verdict);
            }
            if let Some(verdict) = self.look_for_chance()? {
                return Ok(verdict);
            }
            // Forks that a new process contradicts have inherited something that matters.
            if self.is_steady() == Some(true) || !self.runner.stop_forking() {
                return Ok(Verdict::NotReproduced {
                    failures: self.failures(),
                    runs: self.alone.len(),
                });
            }
            self.alone.clear();
        }
    }

    fn by_speed(&self, counts: [usize; 2]) -> usize {
        counts[usize::from(self.runner.is_quick())]
    }

    fn failures(&self) -> usize {
        self.alone.iter().filter(|&&it| it == Outcome::Failed).count()
    }

    /// `Some(true)` if the victim has never failed alone, `Some(false)` if it always has.
    fn is_steady(&self) -> Option<bool> {
        [0, self.alone.len()].contains(&self.failures()).then(|| self.failures() == 0)
    }

    fn run_alone(&mut self, count: usize, is_new: bool) -> Result<Vec<Outcome>, R::Error> {
        let outcomes = self.runner.run(&vec![Step { is_new, ..Step::default() }; count])?;
        self.alone.extend(&outcomes);
        Ok(outcomes)
    }

    fn look_for_cause(&mut self) -> Found<R> {
        self.runner.progress("running it alone", 0);
        if self.run_alone(1, false)? == [Outcome::Other] {
            return Ok(Some(Verdict::Skipped));
        }
        self.run_alone(self.by_speed(FIRST_SAMPLES) - 1, false)?;
        match self.is_steady() {
            Some(true) => self.look_for_culprit(),
            Some(false) => self.look_for_needed_tests(),
            None => Ok(None),
        }
    }

    fn look_for_needed_tests(&mut self) -> Found<R> {
        if self.run_alone(1, true)? != [Outcome::Failed] {
            return Ok(None);
        }
        self.confirmed = Some(Verdict::FailsAlone);
        let Suspects { earlier_in_file, in_file, earlier, all, .. } = self.suspects;
        for tests in distinct([earlier_in_file, earlier, in_file, all]) {
            if self.has_effect(tests, Outcome::Passed)? {
                self.confirmed = None;
                return self.narrow(tests, Outcome::Passed);
            }
        }
        // A test that passes now and then would have been taken for one that is simply broken.
        self.run_alone(self.by_speed(REPEATS) * 2, false)?;
        Ok(self.confirmed.take().filter(|_| self.is_steady().is_some()))
    }

    fn look_for_culprit(&mut self) -> Found<R> {
        let Suspects { on_worker, overlapping, elsewhere, earlier, all, .. } = self.suspects;
        for tests in distinct([on_worker, overlapping, elsewhere, earlier, all]) {
            if self.has_effect(tests, Outcome::Failed)? {
                return self.narrow(tests, Outcome::Failed);
            }
            if tests == overlapping
                && let Some(verdict) = self.look_for_rival(tests, true)?
            {
                return Ok(Some(verdict));
            }
        }
        self.look_for_rival(all, false)
    }

    fn has_effect(&mut self, tests: &[TestIndex], wanted: Outcome) -> Result<bool, R::Error> {
        self.runner.progress("running it after other tests", tests.len());
        Ok(self.runner.run(&[Step { before: tests.to_vec(), ..Step::default() }])? == [wanted])
    }

    /// The smallest of the sets that `step` makes into steps, such that the victim ends as `wanted`.
    fn smallest(
        &mut self,
        stage: &str,
        items: &[usize],
        wanted: Outcome,
        step: impl Fn(Vec<usize>) -> Step,
    ) -> Result<Vec<usize>, R::Error> {
        minimise(items, self.runner.lanes(), &mut |subsets: &[Vec<usize>], left| {
            self.runner.progress(stage, left);
            let outcomes =
                self.runner.run(&subsets.iter().cloned().map(&step).collect::<Vec<_>>())?;
            Ok(outcomes.into_iter().map(|it| it == wanted).collect())
        })
    }

    /// After `tests` the victim ends as `wanted`, and alone it does not.
    fn narrow(&mut self, tests: &[TestIndex], wanted: Outcome) -> Found<R> {
        let after = |before| Step { before, ..Step::default() };
        let tests = self.smallest("narrowing the tests down", tests, wanted, after)?;

        self.runner.progress("confirming it in new processes", 0);
        let (step, usual) = (after(tests.clone()), self.alone[0]);
        let repeats = self.runner.run(&vec![step.clone(); self.by_speed(REPEATS)])?;
        if repeats.iter().any(|&it| it != wanted) {
            return Ok(None);
        }
        let new = [step.clone(), Step::default()].map(|step| Step { is_new: true, ..step });
        let confirmation = self.runner.run(&new)?;
        self.alone.push(confirmation[1]);
        self.run_alone(self.by_speed(REPEATS), false)?;
        if confirmation[0] != wanted || self.is_steady().is_none() {
            return self.without_forks();
        }
        let verdict = |causes| match wanted {
            Outcome::Failed => Verdict::FailsAfter { tests: tests.clone(), causes },
            _ => Verdict::Needs { tests: tests.clone(), causes },
        };
        self.confirmed = Some(verdict(Vec::new()));

        self.runner.progress("finding what they have changed", 0);
        let leaks: Vec<_> = (0..self.runner.find_leaks(&tests)?).collect();
        let undoing = |undo| Step { undo, ..step.clone() };
        if leaks.is_empty() || self.runner.run(&[undoing(leaks.clone())])? != [usual] {
            return Ok(self.confirmed.clone());
        }
        Ok(Some(verdict(self.smallest("narrowing the changes down", &leaks, usual, undoing)?)))
    }

    /// A new process has not confirmed a finding.
    fn without_forks(&mut self) -> Found<R> {
        if self.is_steady().is_none() || !self.runner.stop_forking() {
            return Ok(None);
        }
        self.alone.clear();
        self.look_for_cause()
    }

    fn look_for_rival(&mut self, tests: &[TestIndex], have_overlapped: bool) -> Found<R> {
        let rivals = self.runner.rivals(tests, have_overlapped);
        for (tried, &other) in rivals.iter().take(MOST_RIVALS).enumerate() {
            self.runner
                .progress("running it beside other tests", rivals.len().min(MOST_RIVALS) - tried);
            let Some(pause) = self.failing_pause(other)? else { continue };
            self.runner.progress("confirming it in new processes", 0);
            let mut is_confirmed = true;
            for is_new in (0..=self.by_speed(REPEATS).min(3)).map(|round| round == 0) {
                is_confirmed = is_confirmed
                    && self.runner.run_beside(other, pause, is_new)? == Some(Outcome::Failed);
            }
            self.run_alone(1, true)?;
            self.run_alone(self.by_speed(REPEATS), false)?;
            if self.is_steady().is_none() {
                return Ok(None);
            }
            if is_confirmed {
                // A test that leaves a file behind need not run at the same time.
                let is_polluter = self.has_effect(&[other], Outcome::Failed)?;
                let beside = Verdict::FailsBeside { tests: [other] };
                return if is_polluter {
                    self.narrow(&[other], Outcome::Failed)
                } else {
                    Ok(Some(beside))
                };
            }
        }
        Ok(None)
    }

    fn failing_pause(&mut self, other: TestIndex) -> Result<Option<i32>, R::Error> {
        for direction in [1, -1] {
            for pause in (1..=MOST_PAUSES).map(|count| count * direction) {
                match self.runner.run_beside(other, pause, false)? {
                    Some(Outcome::Failed) => return Ok(Some(pause)),
                    Some(_) => {}
                    None => break,
                }
            }
        }
        Ok((self.runner.run_beside(other, 0, false)? == Some(Outcome::Failed)).then_some(0))
    }

    fn look_for_chance(&mut self) -> Found<R> {
        let (wanted, lanes) = (self.by_speed(RATE_SAMPLES), self.runner.lanes());
        let (first, earlier) = (self.alone[0], self.alone.len());
        while self.alone.len() < wanted.max(earlier + RATE_SAMPLES[0] / 2) {
            self.runner.progress(
                "running it alone again and again",
                wanted.saturating_sub(self.alone.len()),
            );
            self.run_alone(lanes, false)?;
        }
        if self.is_steady().is_some() {
            return Ok(None);
        }
        let changes = self.alone.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let failures = self.failures();
        if first == Outcome::Passed && changes == 1 && failures >= RATE_SAMPLES[0] / 2 {
            return Ok(Some(Verdict::ChangedForGood));
        }
        self.runner.progress("confirming it in new processes", 0);
        let mut seen = Vec::new();
        while seen.len() < MOST_CONFIRMATIONS {
            seen.extend(self.run_alone(lanes, true)?);
            if seen.contains(&Outcome::Failed) && seen.contains(&Outcome::Passed) {
                return Ok(Some(Verdict::FailsAtRandom {
                    failures: self.failures(),
                    runs: self.alone.len(),
                }));
            }
        }
        Ok(None)
    }
}

/// The lists that are not empty, without repeats.
fn distinct<const N: usize>(lists: [&Vec<TestIndex>; N]) -> impl Iterator<Item = &Vec<TestIndex>> {
    (0..N)
        .filter(move |&at| !lists[at].is_empty() && !lists[..at].contains(&lists[at]))
        .map(move |at| lists[at])
}
