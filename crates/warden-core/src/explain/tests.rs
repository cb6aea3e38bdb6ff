//! The search on simulated suites.

use std::convert::Infallible;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Outcome, Runner, Search, Step, Suspects, Verdict};

/// A suite of `size` tests before the victim. Of its three leaks, the second is the cause.
struct Simulated<F> {
    fails: F,
    lanes: usize,
    is_forking: bool,
    rival: Option<usize>,
    steps: usize,
}

impl<F: FnMut(&[usize], bool) -> bool> Runner for Simulated<F> {
    type Error = Infallible;

    fn lanes(&self) -> usize {
        self.lanes
    }

    fn is_quick(&self) -> bool {
        self.is_forking
    }

    fn stop_forking(&mut self) -> bool {
        std::mem::take(&mut self.is_forking)
    }

    fn progress(&mut self, _stage: &str, _left: usize) {}

    fn run(&mut self, steps: &[Step]) -> Result<Vec<Outcome>, Infallible> {
        self.steps += steps.len();
        let outcome = |step: &Step| {
            let before = if step.undo.contains(&1) { &[][..] } else { &step.before };
            let fails = (self.fails)(before, self.is_forking && !step.is_new);
            if fails { Outcome::Failed } else { Outcome::Passed }
        };
        Ok(steps.iter().map(outcome).collect())
    }

    fn rivals(&mut self, tests: &[usize], _have_overlapped: bool) -> Vec<usize> {
        tests.to_vec()
    }

    fn run_beside(
        &mut self,
        other: usize,
        pause: i32,
        is_new: bool,
    ) -> Result<Option<Outcome>, Infallible> {
        if self.rival == Some(other) && pause == 2 {
            return Ok(Some(Outcome::Failed));
        }
        Ok(self.run(&[Step { is_new, ..Step::default() }])?.pop().filter(|_| pause.abs() < 3))
    }

    fn find_leaks(&mut self, _tests: &[usize]) -> Result<usize, Infallible> {
        Ok(3)
    }
}

/// `fails` gets the tests that ran before, and whether the step is a fork.
fn explain(
    (size, lanes): (usize, usize),
    rival: Option<usize>,
    fails: impl FnMut(&[usize], bool) -> bool,
) -> (Verdict, usize) {
    let all: Vec<_> = (0..size).collect();
    let suspects =
        Suspects { on_worker: all.clone(), earlier: all.clone(), all, ..Suspects::default() };
    let mut runner = Simulated { fails, lanes, is_forking: true, rival, steps: 0 };
    let Ok(verdict) = Search::new(&mut runner, &suspects).run();
    (verdict, runner.steps)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_polluters_are_found_in_few_steps(
        polluters in proptest::collection::btree_set(0..3000_usize, 1..4),
        lanes in 1..9_usize,
    ) {
        let fails = |before: &[usize], _| polluters.iter().all(|it| before.contains(it));
        let (verdict, steps) = explain((3000, lanes), None, fails);
        let tests = polluters.iter().copied().collect();
        prop_assert_eq!(verdict, Verdict::FailsAfter { tests, causes: vec![1] });
        prop_assert!(steps < 40 + polluters.len() * 12 * lanes.max(2), "{steps}");
    }

    #[test]
    fn a_test_that_cleans_up_is_not_named(polluter in 50..100_usize, cleaner in 0..50_usize, early in 0..50_usize) {
        let fails = |before: &[usize], _| {
            before.iter().rfind(|it| [polluter, cleaner, early].contains(it)).is_some_and(|&it| it != cleaner)
        };
        let Verdict::FailsAfter { tests, .. } = explain((100, 2), None, fails).0 else { panic!() };
        prop_assert!(tests == [polluter] || tests == [early]);
    }

    #[test]
    fn chance_never_names_a_test(draws in proptest::collection::vec(0..100_u8, 2000), percent in 10..90_u8) {
        let mut draws = draws.into_iter().cycle();
        let (verdict, _) = explain((20, 2), None, |_, _| draws.next().unwrap() < percent);
        // A test that nearly always fails may well fail in every run that the search makes.
        let has_always_failed = percent > 70 && verdict == Verdict::FailsAlone;
        let is_chance = matches!(verdict, Verdict::FailsAtRandom { .. } | Verdict::NotReproduced { .. });
        prop_assert!(is_chance || has_always_failed, "{percent}: {verdict:?}");
    }
}

#[test]
fn each_other_kind_of_failure_has_its_verdict() {
    let verdict = |fails: fn(&[usize], bool) -> bool| explain((10, 2), None, fails).0;
    assert_eq!(verdict(|_, _| true), Verdict::FailsAlone);
    assert_eq!(
        verdict(|before, _| !before.contains(&4)),
        Verdict::Needs { tests: vec![4], causes: vec![1] }
    );
    assert!(matches!(verdict(|_, _| false), Verdict::NotReproduced { failures: 0, .. }));
    assert_eq!(explain((10, 2), Some(3), |_, _| false).0, Verdict::FailsBeside { tests: [3] });

    let mut is_broken = false;
    let for_good = explain((10, 2), None, |before, _| {
        is_broken |= before.contains(&4);
        is_broken
    });
    assert_eq!(for_good.0, Verdict::ChangedForGood);
}

#[test]
fn what_only_forks_show_is_not_believed() {
    let fails = |before: &[usize], is_fork| before.contains(if is_fork { &2 } else { &7 });
    assert_eq!(
        explain((10, 2), None, fails).0,
        Verdict::FailsAfter { tests: vec![7], causes: vec![1] }
    );
    let verdict = explain((10, 2), None, |_, is_fork| is_fork).0;
    assert!(matches!(verdict, Verdict::NotReproduced { failures: 0, .. }), "{verdict:?}");
}
