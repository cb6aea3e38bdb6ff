//! After the last worker: list what outlived the workers, end it, and say that the run is over.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use warden_process::{KeeperCommand, KeeperEvent};

use super::state::{Input, Pool};
use super::worker::{Life, Worker};
use crate::readers::News;
use crate::{Event, Leak, Leaks};

const KEEPER_TIME: Duration = Duration::from_secs(10);
/// A process that is kept, or that escaped, may hold a worker's output open for ever.
const OUTPUT_TIME: Duration = Duration::from_millis(250);

impl Pool {
    pub(super) fn close(&mut self, inputs: &Receiver<Input>) {
        self.save_history();
        self.report_forking();
        self.outbox.post(&mut self.events);
        self.outbox.stop_holding_back();

        let leaks = self.survey(inputs);
        let keep = self.settings.leaks == Leaks::Keep && !leaks.is_empty();
        // Workers' keepers first: they are in the template's tree.
        for life in [Life::Gone, Life::Template] {
            for worker in self.workers.iter_mut().filter(|worker| worker.life == life) {
                worker.survivors = None;
                let sweep =
                    warden_process::ProcessFilter { spare: Vec::new(), ..worker.sweep.clone() };
                match life {
                    _ if !keep => worker.send(KeeperCommand::Kill(sweep)),
                    Life::Gone => worker.send(KeeperCommand::Release),
                    _ => {
                        self.sources.template.as_ref().inspect(|template| template.release());
                        worker.send(KeeperCommand::Release);
                    }
                }
            }
            self.await_keepers(inputs, |worker| worker.life == life);
        }
        self.await_until(inputs, OUTPUT_TIME, |worker| worker.open_outputs == 0);

        self.history.saved(&mut self.events);
        let unrun = self.dispatch.as_ref().map_or(0, |dispatch| dispatch.ledger.without_result());
        self.events.push(Event::Ended { leaks, unrun });
        self.outbox.post(&mut self.events);

        // The root removes the run's folder, from which the controller may still be reading.
        while !matches!(inputs.recv(), Ok(Input::Close) | Err(_)) {}
        if keep {
            self.sources.root.release();
        }
    }

    fn survey(&mut self, inputs: &Receiver<Input>) -> Vec<Leak> {
        for worker in self.workers.iter().filter(|worker| worker.life == Life::Gone) {
            worker.send(KeeperCommand::Survey(worker.sweep.clone()));
        }
        self.await_keepers(inputs, |worker| worker.life == Life::Gone);
        let mut leaks = Vec::new();
        for worker in &mut self.workers {
            for process in worker.survivors.take().unwrap_or_default() {
                leaks.push(Leak { test: worker.test_at(process.origin), process });
            }
        }
        leaks
    }

    fn await_keepers(&mut self, inputs: &Receiver<Input>, asked: impl Fn(&Worker) -> bool) {
        let answered = |w: &Worker| !asked(w) || w.survivors.is_some() || w.tree.is_none();
        self.await_until(inputs, KEEPER_TIME, answered);
    }

    fn await_until(
        &mut self,
        inputs: &Receiver<Input>,
        limit: Duration,
        done: impl Fn(&Worker) -> bool,
    ) {
        let (until, mut closed) = (Instant::now() + limit, false);
        while !self.workers.iter().all(&done) {
            match inputs.recv_timeout(until.saturating_duration_since(Instant::now())) {
                Ok(Input::News(index, news)) => match news {
                    News::KeeperEvent(KeeperEvent::Cleared(list)) => {
                        self.workers[index].survivors = Some(list);
                    }
                    News::KeeperGone => self.workers[index].tree = None,
                    News::OutputClosed => self.workers[index].open_outputs -= 1,
                    _ => {}
                },
                Ok(Input::Close) => closed = true,
                Ok(Input::Command(_)) => {}
                Err(_) => break,
            }
        }
        if closed {
            let _ = self.inputs.send(Input::Close);
        }
    }
}
