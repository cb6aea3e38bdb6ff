//! The end of a run: list the processes that outlived the workers, kill or release them, and
//! publish the last event.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use warden_process::{KeeperCommand, KeeperEvent, ProcessFilter};

use warden_protocol::loss::Leak;

use super::loss::child_process;
use super::readers::WorkerUpdate;
use super::state::{Pool, PoolInput};
use super::worker::{Life, Worker};
use crate::{Command, Error, Leaks};

/// How long a keeper may take to answer.
const KEEPER_TIME: Duration = Duration::from_secs(10);
/// How long to wait for the last output. A process that is kept, or that escaped, may hold a
/// worker's pipes open for ever.
const OUTPUT_TIME: Duration = Duration::from_millis(250);

impl Pool {
    /// Ends the run once every worker is gone, then waits for [`Command::Close`].
    pub(super) fn close(&mut self, inputs: &Receiver<PoolInput>) -> Result<(), Error> {
        self.report_forking();
        self.control.flush();
        self.bus.close();

        let leaks = self.list_leaks(inputs);
        let keep = self.control.settings.leaks == Leaks::Keep && !leaks.is_empty();
        // The workers' keepers go first, because they are in the template's tree.
        for life in [Life::Gone, Life::Template] {
            for worker in self.workers.iter_mut().filter(|worker| worker.life == life) {
                worker.survivors = None;
                if !keep {
                    let filter = ProcessFilter { spare: Vec::new(), ..worker.filter.clone() };
                    worker.send_to_keeper(KeeperCommand::Kill(filter));
                    continue;
                }
                if let (Life::Template, Some(template)) = (life, &self.sources.template) {
                    template.release();
                }
                worker.send_to_keeper(KeeperCommand::Release);
            }
            self.await_keepers(inputs, |worker| worker.life == life);
        }
        self.await_until(inputs, OUTPUT_TIME, |worker| worker.open_outputs == 0);

        self.control.end(leaks)?;
        // The root keeper removes the run's folder, from which the controller may still be reading.
        while !matches!(inputs.recv(), Ok(PoolInput::Command(Command::Close)) | Err(_)) {}
        if keep {
            self.sources.root.release();
        }
        Ok(())
    }

    /// Asks the workers' keepers which processes are still running.
    fn list_leaks(&mut self, inputs: &Receiver<PoolInput>) -> Vec<Leak> {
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

    /// Waits until the keeper of each `asked` worker has replied or is gone.
    fn await_keepers(&mut self, inputs: &Receiver<PoolInput>, asked: impl Fn(&Worker) -> bool) {
        let answered = |w: &Worker| !asked(w) || w.survivors.is_some() || w.tree.is_none();
        self.await_until(inputs, KEEPER_TIME, answered);
    }

    /// Reads inputs until every worker is `done`, for at most `limit`.
    fn await_until(
        &mut self,
        inputs: &Receiver<PoolInput>,
        limit: Duration,
        done: impl Fn(&Worker) -> bool,
    ) {
        let until = Instant::now() + limit;
        let mut closed = false;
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
        // `close` waits for this command later, so the command goes back into the queue.
        if closed {
            let _ = self.inputs.send(Command::Close.into());
        }
    }
}
