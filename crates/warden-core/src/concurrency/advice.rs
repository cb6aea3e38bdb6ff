//! Changes that would shorten the run, each tried out on the [`Model`].

use std::collections::HashMap;

use super::forecast::{Cost, Model};
use super::{Findings, Recording};
use warden_protocol::timeline::IdleCause;

const MOST: usize = 3;
/// A saving is worth a line from this part of the run, and from this many seconds.
const LEAST_SHARE: f64 = 0.1;
const LEAST_SECONDS: f64 = 0.5;
/// Start-up is worth a line from this part of the run, and from this many seconds.
const START_SHARE: f64 = 0.3;
const START_SECONDS: f64 = 1.5;
/// More workers than the fewest that come this near to the best time are not worth their memory.
const NEAR_ENOUGH: f64 = 1.1;

#[derive(Clone, Debug)]
pub struct Advice {
    pub kind: &'static str,
    pub text: String,
    pub saving: f64,
}

pub struct Adviser<'a> {
    pub recording: &'a Recording,
    pub model: &'a Model,
    pub findings: &'a Findings,
    /// What the model gives for the run as it was, against which its other results are held.
    pub expected: f64,
}

fn about(seconds: f64) -> String {
    format!("{seconds:.*} s", usize::from(seconds < 10.0))
}

impl Adviser<'_> {
    /// The largest saving first.
    pub fn advise(&self) -> Vec<Advice> {
        let all = [
            self.workers(),
            self.order(),
            self.longest_test(),
            self.constraints(),
            self.narrow_fixture(),
            self.shared_fixture(),
            self.start_up(),
        ];
        let least = (self.findings.wall * LEAST_SHARE).max(LEAST_SECONDS);
        let mut advice: Vec<_> = all.into_iter().flatten().filter(|a| a.saving >= least).collect();
        advice.sort_by(|a, b| b.saving.total_cmp(&a.saving));
        advice.truncate(MOST);
        advice
    }

    fn slots(&self) -> usize {
        self.recording.plan.slots
    }

    fn saving_with(&self, change: impl FnOnce(&mut Model)) -> f64 {
        let mut model = self.model.clone();
        change(&mut model);
        self.expected - model.wall_seconds(self.slots())
    }

    fn workers(&self) -> Option<Advice> {
        let predictions = &self.findings.predictions;
        let best = predictions.iter().map(|&(_, seconds)| seconds).fold(f64::INFINITY, f64::min);
        let &(workers, seconds) = predictions.iter().find(|(_, s)| *s <= best * NEAR_ENOUGH)?;
        let total = self.model.total();
        let reason = match total.cpu / total.seconds {
            _ if workers < self.slots() => "the workers get in each other's way",
            ..0.5 => "these tests mostly wait",
            _ => "cores stand idle",
        };
        let (takes, took) = (about(seconds), about(self.findings.wall));
        let text = format!("{reason}: {workers} workers would take about {takes}, not {took}");
        // What a better order alone would save is no merit of the workers'.
        let saving = self.expected.min(self.findings.wall) - seconds;
        Some(Advice { kind: "workers", text, saving })
    }

    fn order(&self) -> Option<Advice> {
        let idle: f64 = [IdleCause::Drain, IdleCause::DispatchDelay, IdleCause::GroupOrLock]
            .iter()
            .map(|&cause| self.findings.idle[cause as usize])
            .chain(self.findings.fixtures.iter().map(|fixture| fixture.repeated_seconds))
            .sum();
        let saving = (self.findings.wall - self.expected).min(idle / self.slots() as f64);
        let text = format!(
            "the tests were not planned longest first: with history (keep .pytest_warden) and the \
             default scheduler, the next run would save about {}",
            about(saving)
        );
        (!self.recording.plan.informed).then_some(Advice { kind: "history", text, saving })
    }

    fn longest_test(&self) -> Option<Advice> {
        let tests = &self.model.tests;
        let longest =
            (0..tests.len()).max_by(|&a, &b| tests[a].seconds.total_cmp(&tests[b].seconds))?;
        let share = self.model.total().seconds / self.slots() as f64;
        if tests[longest].seconds <= share {
            return None;
        }
        let others =
            (0..tests.len()).filter(|&test| test != longest).map(|test| tests[test].seconds);
        let saving = tests[longest].seconds - others.fold(share, f64::max);
        let id = &self.recording.plan.suite.tests[self.model.origins[longest]].id;
        let (id, gain) = (String::from_utf8_lossy(id), about(saving));
        let text = format!("{id} alone sets the finish time: splitting it would save about {gain}");
        Some(Advice { kind: "longest_test", text, saving })
    }

    fn constraints(&self) -> Option<Advice> {
        (self.findings.idle[IdleCause::GroupOrLock as usize] >= LEAST_SECONDS).then_some(())?;
        let saving = self.saving_with(|model| {
            for test in &mut model.suite.tests {
                (test.group, test.locks, test.serial) = (None, Vec::new(), false);
            }
        });
        let text = format!(
            "groups, locks or serial tests keep workers waiting: without them the run would save \
             about {}",
            about(saving)
        );
        Some(Advice { kind: "constraints", text, saving })
    }

    /// The name whose fixtures cost most, among those that are set up again for each module.
    fn narrow_fixture(&self) -> Option<Advice> {
        let suite = &self.model.suite;
        let name = |definition: usize| suite.definitions[definition].split('@').next();
        let mut totals = HashMap::<_, (f64, usize, usize)>::new();
        for (_, set_up) in &self.recording.set_ups {
            let fixture = &suite.fixtures[set_up.fixture];
            if !fixture.session_scoped {
                let total =
                    totals.entry(name(fixture.definition)?).or_insert((0.0, 0, set_up.fixture));
                (total.0, total.1) = (total.0 + set_up.seconds, total.1 + 1);
            }
        }
        let (wanted, (seconds, count, one)) =
            totals.into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
        (seconds >= LEAST_SECONDS && count > self.slots()).then_some(())?;
        let saving = self.saving_with(|model| {
            model.suite.fixtures[one].session_scoped = true;
            for fixture in model.suite.fixture_sets.iter_mut().flatten() {
                if name(suite.fixtures[*fixture].definition) == Some(wanted) {
                    *fixture = one;
                }
            }
        });
        let (total, gain) = (about(seconds), about(saving));
        let text = format!(
            "the fixture {wanted} is set up {count} times, in {total}: one for the session would \
             save about {gain}"
        );
        Some(Advice { kind: "fixture_scope", text, saving })
    }

    /// Workers that set up side by side lose time only where they compete for the cores.
    fn shared_fixture(&self) -> Option<Advice> {
        let suite = &self.model.suite;
        let time = self
            .findings
            .fixtures
            .iter()
            .max_by(|a, b| a.repeated_seconds.total_cmp(&b.repeated_seconds))?;
        let definition = suite.definitions.iter().position(|name| *name == time.definition)?;
        suite
            .fixtures
            .iter()
            .find(|fixture| fixture.definition == definition && fixture.session_scoped)?;
        let Cost { seconds: alone, .. } = self.model.definitions[definition];
        let saving = time.seconds / time.set_ups as f64 - alone;
        let (name, workers) = (time.definition.split('@').next()?, time.workers);
        let text = format!(
            "{workers} workers each set up the fixture {name}: warden_run_once would save about {}",
            about(saving)
        );
        Some(Advice { kind: "run_once", text, saving })
    }

    fn start_up(&self) -> Option<Advice> {
        let (plan, before) = (&self.recording.plan, self.findings.before);
        let by_forking = before * (1.0 - 1.0 / self.model.crowding(plan.slots));
        if plan.could_fork && !plan.forked && by_forking >= LEAST_SECONDS {
            let text = format!(
                "each worker collects for itself: forked workers would save about {}",
                about(by_forking)
            );
            return Some(Advice { kind: "fork", text, saving: by_forking });
        }
        (before >= (self.findings.wall * START_SHARE).max(START_SECONDS)).then_some(())?;
        // Half is what can be hoped for: Python and pytest have to start in any case.
        let text = format!(
            "imports and collection take {} before any test runs: halving them would save about {}",
            about(before),
            about(before / 2.0)
        );
        Some(Advice { kind: "start_up", text, saving: before / 2.0 })
    }
}
