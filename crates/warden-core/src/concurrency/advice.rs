//! Advice on how to shorten the run. Savings are estimated with the [`CostModel`].

use std::collections::HashMap;

use super::forecast::{Cost, CostModel};
use super::{Findings, Recording};
use warden_protocol::timeline::IdleCause;

const MAX_ADVICE: usize = 3;
/// Advice is given only if it saves at least this share of the run, and this many seconds.
const MIN_SAVING_SHARE: f64 = 0.1;
const MIN_SAVING_SECONDS: f64 = 0.5;
/// Start-up is mentioned only if it takes at least this share of the run, and this many seconds.
const MIN_START_UP_SHARE: f64 = 0.3;
const MIN_START_UP_SECONDS: f64 = 1.5;
/// The advice is the fewest workers within this factor of the best time. More would waste memory.
const WORKERS_TOLERANCE: f64 = 1.1;

/// One suggestion, with the seconds that it would save.
#[derive(Clone, Debug)]
pub struct Advice {
    pub kind: &'static str,
    pub text: String,
    pub saving: f64,
}

/// Tries each kind of advice on one run.
pub struct Adviser<'a> {
    pub recording: &'a Recording,
    pub model: &'a CostModel,
    pub findings: &'a Findings,
    /// The model's wall time for the unchanged run. Savings are measured against this baseline.
    pub baseline: f64,
}

/// Formats an estimate, with a decimal place only below 10 s.
fn format_estimate(seconds: f64) -> String {
    format!("{seconds:.*} s", usize::from(seconds < 10.0))
}

impl Adviser<'_> {
    /// The advice that is worth giving, largest saving first.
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
        let threshold = (self.findings.wall * MIN_SAVING_SHARE).max(MIN_SAVING_SECONDS);
        let mut advice: Vec<_> =
            all.into_iter().flatten().filter(|a| a.saving >= threshold).collect();
        advice.sort_by(|a, b| b.saving.total_cmp(&a.saving));
        advice.truncate(MAX_ADVICE);
        advice
    }

    fn slots(&self) -> usize {
        self.recording.plan.slots
    }

    fn saving_with(&self, change: impl FnOnce(&mut CostModel)) -> f64 {
        let mut model = self.model.clone();
        change(&mut model);
        self.baseline - model.wall_seconds(self.slots())
    }

    fn workers(&self) -> Option<Advice> {
        let predictions = &self.findings.predictions;
        let best = predictions.iter().map(|&(_, seconds)| seconds).fold(f64::INFINITY, f64::min);
        let &(workers, seconds) =
            predictions.iter().find(|(_, s)| *s <= best * WORKERS_TOLERANCE)?;
        let total = self.model.total();
        let reason = match total.cpu / total.seconds {
            _ if workers < self.slots() => "the workers get in each other's way",
            ..0.5 => "these tests mostly wait",
            _ => "cores stand idle",
        };
        let takes = format_estimate(seconds);
        let took = format_estimate(self.findings.wall);
        let text = format!("{reason}: {workers} workers would take about {takes}, not {took}");
        // Leaves out what a better order alone would save, which `Self::order` reports.
        let saving = self.baseline.min(self.findings.wall) - seconds;
        Some(Advice { kind: "workers", text, saving })
    }

    fn order(&self) -> Option<Advice> {
        let idle: f64 = [IdleCause::Drain, IdleCause::DispatchDelay, IdleCause::GroupOrLock]
            .iter()
            .map(|&cause| self.findings.idle[cause as usize])
            .chain(self.findings.fixtures.iter().map(|fixture| fixture.repeated_seconds))
            .sum();
        let saving = (self.findings.wall - self.baseline).min(idle / self.slots() as f64);
        let text = format!(
            "the tests were not planned longest first: with history (keep .pytest_warden) and the \
             default scheduler, the next run would save about {}",
            format_estimate(saving)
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
        let id = &self.recording.plan.suite.tests[self.model.recorded_indexes[longest]].id;
        let id = String::from_utf8_lossy(id);
        let gain = format_estimate(saving);
        let text = format!("{id} alone sets the finish time: splitting it would save about {gain}");
        Some(Advice { kind: "longest_test", text, saving })
    }

    fn constraints(&self) -> Option<Advice> {
        if self.findings.idle[IdleCause::GroupOrLock as usize] < MIN_SAVING_SECONDS {
            return None;
        }
        let saving = self.saving_with(|model| {
            for test in &mut model.suite.tests {
                test.group = None;
                test.locks.clear();
                test.serial = false;
            }
        });
        let text = format!(
            "groups, locks or serial tests keep workers waiting: without them the run would save \
             about {}",
            format_estimate(saving)
        );
        Some(Advice { kind: "constraints", text, saving })
    }

    /// Suggests session scope for the costliest fixture with a narrower scope. Fixtures of the same
    /// name count as one.
    fn narrow_fixture(&self) -> Option<Advice> {
        let suite = &self.model.suite;
        let name = |definition: usize| suite.definitions[definition].split('@').next();
        // For each name: the total seconds, the number of set-ups, and one of its fixtures.
        let mut totals = HashMap::<_, (f64, usize, usize)>::new();
        for (_, set_up) in &self.recording.set_ups {
            let fixture = &suite.fixtures[set_up.fixture];
            if !fixture.session_scoped {
                let (seconds, count, _) =
                    totals.entry(name(fixture.definition)?).or_insert((0.0, 0, set_up.fixture));
                *seconds += set_up.seconds;
                *count += 1;
            }
        }
        let (costliest, (seconds, count, merged)) =
            totals.into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
        if seconds < MIN_SAVING_SECONDS || count <= self.slots() {
            return None;
        }
        let saving = self.saving_with(|model| {
            model.suite.fixtures[merged].session_scoped = true;
            for fixture in model.suite.fixture_sets.iter_mut().flatten() {
                if name(suite.fixtures[*fixture].definition) == Some(costliest) {
                    *fixture = merged;
                }
            }
        });
        let total = format_estimate(seconds);
        let gain = format_estimate(saving);
        let text = format!(
            "the fixture {costliest} is set up {count} times, in {total}: one for the session would \
             save about {gain}"
        );
        Some(Advice { kind: "fixture_scope", text, saving })
    }

    /// Suggests `warden_run_once` for a session fixture. Workers set it up in parallel, so the
    /// saving is only the time that they lose by competing for the cores.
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
        let name = time.definition.split('@').next()?;
        let workers = time.workers;
        let text = format!(
            "{workers} workers each set up the fixture {name}: warden_run_once would save about {}",
            format_estimate(saving)
        );
        Some(Advice { kind: "run_once", text, saving })
    }

    fn start_up(&self) -> Option<Advice> {
        let plan = &self.recording.plan;
        let before = self.findings.before_tests;
        let by_forking = before * (1.0 - 1.0 / self.model.oversubscription(plan.slots));
        if plan.could_fork && !plan.forked && by_forking >= MIN_SAVING_SECONDS {
            let text = format!(
                "each worker collects for itself: forked workers would save about {}",
                format_estimate(by_forking)
            );
            return Some(Advice { kind: "fork", text, saving: by_forking });
        }
        if before < (self.findings.wall * MIN_START_UP_SHARE).max(MIN_START_UP_SECONDS) {
            return None;
        }
        // Assumes that half can be saved at best, because Python and pytest must start in any case.
        let text = format!(
            "imports and collection take {} before any test runs: halving them would save about {}",
            format_estimate(before),
            format_estimate(before / 2.0)
        );
        Some(Advice { kind: "start_up", text, saving: before / 2.0 })
    }
}
