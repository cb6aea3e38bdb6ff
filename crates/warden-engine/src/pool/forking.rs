//! Deciding whether a worker that has collected becomes the template.
//!
//! Workers load the suite themselves, up to the number of CPUs. If forks would save time, two send
//! a fingerprint. The first goes on to its tests. The second becomes the template if they agree.

use std::time::Duration;

use warden_core::fingerprint::{Fingerprint, Obstacle, compare};
use warden_protocol::event::ForkDeclined;
use warden_protocol::timeline::TimelineEvent;

use super::launch::Source;
use super::state::Pool;
use super::worker::Progress;
use crate::wire::Reply;
use crate::{Error, Start};

/// A delay that a user notices. If a load takes this long, replacements after a timeout are worth
/// forking. If a declined fork has cost this much, the user is shown the cost.
const NOTICEABLE: Duration = Duration::from_millis(500);

/// What is known about forking this suite.
#[derive(Default)]
pub(super) enum Comparison {
    #[default]
    None,
    /// The fingerprint of the worker with this name.
    OneLoad(usize, Fingerprint),
    Agreed,
    Declined(Obstacle),
}

/// What the pool needs in order to decide whether to fork.
#[derive(Default)]
pub(super) struct Forking {
    comparison: Comparison,
    /// How long the first worker took to load.
    load_time: Duration,
    /// How many loads forking would have avoided.
    avoidable_loads: u32,
}

impl Pool {
    /// How many workers may load at once without slowing each other. A comparison needs two.
    fn loaders(&self) -> usize {
        self.sources.cpus.max(2)
    }

    /// How many slots may have a worker, while the others wait to be forked.
    pub(super) fn slot_limit(&self) -> usize {
        let is_loading = |index: usize| {
            matches!(self.workers[index].progress, Progress::Requested | Progress::Collecting)
        };
        match (self.sources.launch.start, &self.forking.comparison) {
            (Start::Fork, _) if !self.control.state.is_collected() => 1,
            (Start::Auto, Comparison::None | Comparison::OneLoad(..))
                if self.slots.len() < self.loaders() || self.alive().any(is_loading) =>
            {
                self.loaders()
            }
            _ => usize::MAX,
        }
    }

    /// After collection, a worker runs tests, sends a fingerprint, or becomes the template.
    pub(super) fn after_collection(&mut self, index: usize, is_first: bool) -> Result<(), Error> {
        let worker = &self.workers[index];
        if is_first {
            self.forking.load_time = self.clock.now().saturating_sub(worker.launched);
            if let Some(schedule) = self.control.state.scheduler_mut() {
                schedule.record_worker_start(self.forking.load_time.as_secs_f64());
            }
        }
        match self.sources.launch.start {
            Start::Fork if is_first && self.schedule().is_some() => {
                return self.make_template(index, Vec::new());
            }
            Start::Auto if self.wants_fingerprint(index) => worker.reply(&Reply::Fingerprint),
            _ => {
                let is_extra = worker.is_replacement || worker.slot >= self.loaders();
                self.forking.avoidable_loads += u32::from(is_extra);
                self.start_work(index);
            }
        }
        Ok(())
    }

    fn wants_fingerprint(&self, index: usize) -> bool {
        let worker = &self.workers[index];
        let slots = self.planned_slots();
        // The comparison takes time of its own, which a suite without hangs would never get back.
        let may_hang = self.control.settings.has_timeout && !self.control.is_suite_steady;
        let expects_kills = may_hang && slots > 1 && self.forking.load_time >= NOTICEABLE;
        matches!(self.forking.comparison, Comparison::None | Comparison::OneLoad(..))
            && worker.source != Source::Template
            && worker.slot < slots
            && !self.shared.is_stopped()
            && (slots > self.loaders() || expects_kills || worker.is_replacement)
    }

    pub(super) fn handle_fingerprint(
        &mut self,
        index: usize,
        own: Fingerprint,
    ) -> Result<(), Error> {
        let worker = &self.workers[index];
        // Two loads under the same worker name cannot reveal values that are derived from the name.
        let is_same_name = |name: usize| name == worker.name && self.control.settings.workers > 1;
        match &self.forking.comparison {
            Comparison::None => self.forking.comparison = Comparison::OneLoad(worker.name, own),
            Comparison::OneLoad(name, other) if !is_same_name(*name) => {
                let compared = compare(other, &own);
                match compared.and_then(|reseed| self.check_same_tests(index).map(|()| reseed)) {
                    Ok(reseed) => {
                        self.forking.comparison = Comparison::Agreed;
                        return self.make_template(index, reseed);
                    }
                    Err(obstacle) => self.forking.comparison = Comparison::Declined(obstacle),
                }
            }
            _ => {}
        }
        self.start_work(index);
        Ok(())
    }

    /// A template must have collected exactly the run's tests.
    fn check_same_tests(&self, index: usize) -> Result<(), Obstacle> {
        match self.workers[index].matching {
            None => Ok(()),
            Some(_) => Err(Obstacle {
                text: "the tests' ids or order differ between workers".into(),
                in_project: true,
            }),
        }
    }

    fn start_work(&mut self, index: usize) {
        self.workers[index].progress = Progress::Working;
        self.workers[index].reply(&Reply::Proceed);
    }

    /// Publishes whether workers were forked. Only at the end is the cost of a declined fork known.
    pub(super) fn report_forking(&mut self) {
        let Forking { comparison, load_time, avoidable_loads } = &self.forking;
        if let Comparison::Declined(obstacle) = comparison {
            let cost = *load_time * *avoidable_loads / self.loaders().min(self.slots.len()) as u32;
            self.control.publish(ForkDeclined {
                reason: obstacle.text.clone(),
                in_project: obstacle.in_project,
                cost: (cost >= NOTICEABLE).then_some(cost.as_secs_f64()),
            });
        }
        if self.workers.iter().any(|worker| worker.source == Source::Template) {
            self.control.publish_timeline(TimelineEvent::Forked);
        }
    }
}
