//! The pool on one machine.

use proptest::collection::vec;
use proptest::prelude::*;
use warden_core::plan::Strategy as Planning;
use warden_core::run::Input;
use warden_core::schedule::{Answer, Schedule};
use warden_protocol::WorkerId;

use crate::harness::{Fate, Run, config, fates, no_history, policies, suites};

struct Pool {
    run: Run<Schedule>,
    /// The worker in each slot, living or lost. `None` once the slot has no more to do.
    slots: Vec<Option<WorkerId>>,
    started_workers: usize,
    now: f64,
}

impl Pool {
    fn start_worker(&mut self, slot: usize) {
        self.slots[slot] = Some(self.started_workers);
        self.started_workers += 1;
        self.run.apply(Input::PlaceOpened(slot));
    }

    fn refill(&mut self, slot: usize) {
        self.slots[slot] = None;
        if self.run.state.is_stopped() {
            return;
        }
        if self.run.scheduler().wants_worker(slot) {
            self.start_worker(slot);
        } else {
            assert!(self.run.scheduler().close(slot).is_empty());
        }
    }

    fn step(&mut self, slot: usize, fate: Fate) {
        self.now += 0.01;
        let Some(worker) = self.slots[slot] else { return };
        if self.run.lost.contains_key(&worker) {
            self.run.close_lost(worker);
            self.refill(slot);
        } else if !self.run.running.contains_key(&worker) {
            self.ask(slot, worker);
        } else if self.run.play(worker, fate) {
            self.run.apply(Input::PlaceVacated(slot));
        }
    }

    fn ask(&mut self, slot: usize, worker: WorkerId) {
        let is_stopped = self.run.state.is_stopped();
        match if is_stopped { Answer::Finish } else { self.run.scheduler().next(slot, self.now) } {
            Answer::Run(test) => {
                assert_eq!(self.run.scheduler().start(slot, self.now), Some(test));
                self.run.start(worker, slot, test);
            }
            Answer::Wait => {}
            Answer::Finish => {
                self.slots[slot] = None;
                self.run.apply(Input::PlaceDrained(slot));
                if !is_stopped && self.run.scheduler().is_retiring(slot) {
                    self.run.apply(Input::PlaceVacated(slot));
                    self.start_worker(slot);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_run_keeps_its_guarantees(
        suite in suites(),
        policy in policies(),
        workers in 1..5_usize,
        steps in vec((0..4_usize, fates()), 0..120),
    ) {
        let costs = no_history(&suite);
        let schedule = Schedule::new(suite, costs, workers, Planning::default());
        let slots = schedule.slots();
        let run = Run::new(schedule, policy);
        let mut pool = Pool { run, slots: vec![None; slots], started_workers: 0, now: 0.0 };
        (0..slots).for_each(|slot| pool.start_worker(slot));
        for (slot, fate) in steps.into_iter().chain((0..600).map(|slot| (slot, Fate::Pass))) {
            pool.step(slot % slots, fate);
        }
        pool.run.end();
    }
}
