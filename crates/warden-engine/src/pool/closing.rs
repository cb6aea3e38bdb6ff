//! After the last worker: list what outlived the workers, end it, and say that the run is over.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use warden_process::{KeeperCommand, KeeperEvent};

use warden_protocol::loss::Leak;

use super::loss::child_process;
use super::readers::WorkerUpdate;
use super::state::{Pool, PoolInput};
use super::worker::{Life, Worker};
use crate::{Command, Error, Leaks};

/// How long a keeper may take to answer.
const KEEPER_TIME: Duration = Duration::from_secs(10);
/// A process that is kept, or that escaped, may hold a worker's output open for ever.
const OUTPUT_TIME: Duration = Duration::from_millis(250);

impl Pool {
    pub(super) fn close(&mut self, inputs: &Receiver<PoolInput>) -> Result<(), Error> {
        self.report_forking();
        self.control.flush();
        self.bus.close();

        let leaks = self.survey(inputs);
        let keep = self.control.settings.leaks == Leaks::Keep && !leaks.is_empty();
        // Workers' keepers first: they are in the template's tree.
        for life in [Life::Gone, Life::Template] {
            for worker in self.workers.iter_mut().filter(|worker| worker.life == life) {
                worker.survivors = None;
                let filter =
                    warden_process::ProcessFilter { spare: Vec::new(), ..worker.filter.clone() };
                match life {
                    _ if !keep => worker.send_to_keeper(KeeperCommand::Kill(filter)),
                    Life::Gone => worker.send_to_keeper(KeeperCommand::Release),
                    _ => {
                        self.sources.template.as_ref().inspect(|template| template.release());
                        worker.send_to_keeper(KeeperCommand::Release);
                    }
                }
            }
            self.await_keepers(inputs, |worker| worker.life == life);
        }
        self.await_until(inputs, OUTPUT_TIME, |worker| worker.open_outputs == 0);

        self.control.end(leaks)?;
        // The root removes the run's folder, from which the controller may still be reading.
        while !matches!(inputs.recv(), Ok(PoolInput::Command(Command::Close)) | Err(_)) {}
        if keep {
            self.sources.root.release();
        }
        Ok(())
    }

    fn survey(&mut self, inputs: &Receiver<PoolInput>) -> Vec<Leak> {
        for worker in self.workers.iter().filter(|worker| worker.life == Life::Gone) {
            worker.send_to_keeper(KeeperCommand::Survey(worker.filter.clone()));
        }
        self.await_keepers(inputs, |worker| worker.life == Life::Gone);
        let mut leaks = Vec::new();
        for worker in &mut self.workers {
            for process in worker.survivors.take().unwrap_or_default() {
                let test = worker.test_at(process.origin);
                leaks.push(Leak { test, process: child_process(process) });
            }
        }
        leaks
    }

    fn await_keepers(&mut self, inputs: &Receiver<PoolInput>, asked: impl Fn(&Worker) -> bool) {
        let answered = |w: &Worker| !asked(w) || w.survivors.is_some() || w.tree.is_none();
        self.await_until(inputs, KEEPER_TIME, answered);
    }

    fn await_until(
        &mut self,
        inputs: &Receiver<PoolInput>,
        limit: Duration,
        done: impl Fn(&Worker) -> bool,
    ) {
        let (until, mut closed) = (Instant::now() + limit, false);
        while !self.workers.iter().all(&done) {
            match inputs.recv_timeout(until.saturating_duration_since(Instant::now())) {
                Ok(PoolInput::Worker(index, update)) => match update {
                    WorkerUpdate::Keeper(KeeperEvent::Cleared(list)) => {
                        self.workers[index].survivors = Some(list);
                    }
                    WorkerUpdate::KeeperGone => self.workers[index].tree = None,
                    WorkerUpdate::OutputClosed => self.workers[index].open_outputs -= 1,
                    _ => {}
                },
                Ok(PoolInput::Command(Command::Close)) => closed = true,
                Ok(PoolInput::Command(_)) => {}
                Err(_) => break,
            }
        }
        if closed {
            let _ = self.inputs.send(Command::Close.into());
        }
    }
}
