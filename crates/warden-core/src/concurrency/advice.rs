//! Advice on how to shorten the run. Each piece is a prediction with one thing changed.

mod constraints;
mod fixtures;

use super::forecast::CostModel;
use super::prediction::Predictor;
use super::text::{estimate, plural, shortened};
use super::{Findings, Recording};
use crate::TestIndex;
use warden_protocol::loss::LossKind;

const MAX_ADVICE: usize = 3;
/// Advice is given only if it saves at least this share of the run, and this many seconds.
const MIN_SAVING_SHARE: f64 = 0.1;
const MIN_SAVING_SECONDS: f64 = 0.5;
/// Start-up is mentioned only if it takes at least this share of the run, and this many seconds.
const MIN_START_UP_SHARE: f64 = 0.3;
const MIN_START_UP_SECONDS: f64 = 1.5;
/// The advice is the fewest workers within this factor of the best time. More would waste memory.
const WORKERS_TOLERANCE: f64 = 1.1;

/// One suggestion, with the wall time that it would give.
#[derive(Clone, Debug)]
pub struct Advice {
    pub kind: &'static str,
    pub text: String,
    pub wall: f64,
    /// The measured wall time less `wall`.
    pub saving: f64,
}

/// Tries each kind of advice on one run, in which every test ran.
pub struct Adviser<'a> {
    pub recording: &'a Recording,
    pub model: &'a CostModel,
    pub findings: &'a Findings,
    pub predictor: &'a Predictor,
}

impl Adviser<'_> {
    /// The advice that is worth giving, largest saving first.
    pub fn advise(&self) -> Vec<Advice> {
        let changes = [
            self.workers(),
            self.lost_tests(),
            self.longest_test(),
            self.constraints(),
            self.resource(),
            self.narrow_fixture(),
            self.shared_fixture(),
            self.start_up(),
        ];
        // A change must be worth making by itself, beyond what history alone would save.
        let is_worthwhile = |advice: &Advice| self.baseline() - advice.wall >= self.threshold();
        let changes = changes.into_iter().flatten().filter(is_worthwhile);
        let mut advice: Vec<_> = changes.chain(self.history()).collect();
        advice.sort_by(|a, b| b.saving.total_cmp(&a.saving));
        advice.truncate(MAX_ADVICE);
        advice
    }

    /// Every piece of advice is made here, so that its text and its figures agree.
    fn advice(&self, kind: &'static str, finding: &str, change: &str, wall: f64) -> Advice {
        let (takes, took) = (estimate(wall), estimate(self.findings.wall));
        let text = format!("{finding}: {change}, the run would take about {takes}, not {took}");
        Advice { kind, text, wall, saving: self.findings.wall - wall }
    }

    fn threshold(&self) -> f64 {
        (self.findings.wall * MIN_SAVING_SHARE).max(MIN_SAVING_SECONDS)
    }

    /// The wall time of the unchanged run, with history.
    fn baseline(&self) -> f64 {
        self.predictor.baseline.seconds
    }

    fn wall_with(&self, change: impl FnOnce(&mut CostModel)) -> f64 {
        let mut model = self.model.clone();
        change(&mut model);
        self.predictor.predict(&model, self.recording.workers()).seconds
    }

    /// Every test ran, so the model numbers the tests as the recording does.
    fn id(&self, test: TestIndex) -> &[u8] {
        &self.recording.plan.suite.tests[test].id
    }

    fn workers(&self) -> Option<Advice> {
        let predictions = &self.findings.predictions;
        let best = predictions.iter().map(|p| p.seconds).fold(f64::INFINITY, f64::min);
        let chosen = predictions.iter().find(|p| p.seconds <= best * WORKERS_TOLERANCE)?;
        let total = self.model.total();
        let finding = match total.cpu / total.seconds {
            _ if chosen.workers < self.recording.workers() => "the workers get in each other's way",
            ..0.5 => "these tests mostly wait",
            _ => "cores stand idle",
        };
        let change = format!("with {}", plural(chosen.workers, "worker"));
        Some(self.advice("workers", finding, &change, chosen.seconds))
    }

    fn history(&self) -> Option<Advice> {
        let finding = "the tests were not planned longest first";
        let change = "with history (keep .pytest_warden) and the default scheduler";
        Some(self.advice("history", finding, change, self.baseline()))
            .filter(|advice| advice.saving >= self.threshold())
    }

    /// The time until a timeout or a crash says nothing about the test's size, so the advice is to
    /// mend the test.
    fn lost_tests(&self) -> Option<Advice> {
        let lost = self.recording.attempts.iter().filter(|attempt| attempt.loss.is_some());
        let longest = lost.clone().max_by(|a, b| a.seconds().total_cmp(&b.seconds()))?;
        let how = match longest.loss? {
            LossKind::Timeout | LossKind::SessionTimeout => "timed out",
            LossKind::Crash => "crashed",
            LossKind::Memory => "hit the memory limit",
            LossKind::Killed | LossKind::Interrupted => "was killed",
        };
        let (id, after) = (shortened(self.id(longest.test)), estimate(longest.seconds()));
        let finding = format!("{id} {how} after {after}");
        let (finding, change) = match lost.count() - 1 {
            0 => (finding, "without that attempt"),
            1 => (format!("{finding}, and 1 other attempt was cut short"), "without them"),
            more => {
                (format!("{finding}, and {more} other attempts were cut short"), "without them")
            }
        };
        let wall = self.wall_with(|model| model.tests.clone_from(&self.model.without_losses));
        Some(self.advice("lost_tests", &finding, change, wall))
    }

    /// Locks and cores have their own advice, which is on constraints and on workers.
    fn resource(&self) -> Option<Advice> {
        let needs = || self.model.suite.tests.iter().flat_map(|test| &test.needs);
        let mut waits = self.findings.resources.iter();
        let wait = waits.find(|wait| needs().any(|need| Some(need.resource) == wait.resource))?;
        let (finding, change) = (format!("tests wait for {}", wait.name), wait.doubled());
        Some(self.advice("resource", &finding, &format!("with {change}"), wait.wall_with_double))
    }

    fn longest_test(&self) -> Option<Advice> {
        let (tests, parts) = (&self.model.tests, self.recording.workers());
        let longest =
            (0..tests.len()).max_by(|&a, &b| tests[a].seconds.total_cmp(&tests[b].seconds))?;
        let mut attempts = self.recording.attempts.iter();
        if tests[longest].seconds <= self.model.total().seconds / parts as f64
            || attempts.any(|attempt| attempt.test == longest && attempt.loss.is_some())
        {
            return None;
        }
        let finding = format!("{} alone sets the finish time", shortened(self.id(longest)));
        let wall = self.wall_with(|model| model.split(longest, parts));
        Some(self.advice("longest_test", &finding, &format!("with it split in {parts}"), wall))
    }

    fn start_up(&self) -> Option<Advice> {
        let plan = &self.recording.plan;
        let before = self.findings.before_tests;
        let by_forking =
            self.model.load_seconds * (1.0 - 1.0 / self.model.oversubscription(plan.slots));
        if plan.could_fork && !plan.forked && by_forking >= MIN_SAVING_SECONDS {
            let (finding, wall) = ("each worker collects for itself", self.baseline() - by_forking);
            return Some(self.advice("fork", finding, "with forked workers", wall));
        }
        if before < (self.findings.wall * MIN_START_UP_SHARE).max(MIN_START_UP_SECONDS) {
            return None;
        }
        let finding =
            format!("imports and collection take {} before any test runs", estimate(before));
        // Assumes that half can be saved at best, because Python and pytest must start in any case.
        let wall = self.baseline() - before / 2.0;
        Some(self.advice("start_up", &finding, "with half of that", wall))
    }
}
