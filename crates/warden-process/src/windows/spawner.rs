//! A thread in the controller plays the keeper of each job.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Threading::{GetExitCodeProcess, INFINITE, WaitForSingleObject};

use super::channel::{DUMP, INTERRUPT};
use super::job::{Held, Job};
use super::spawn::spawn;
use super::{Console, usage};
use crate::lineage::Member;
use crate::types::{KILL_LIMIT, LINGER, MEMORY_INTERVAL};
use crate::{
    ChannelWriter, Exit, KeeperCommand, KeeperEvent, Process, ProcessFilter, Program, Spawned,
    StartTime,
};

const ROUND_MILLIS: u32 = 20;

pub type KeeperEvents = mpsc::IntoIter<KeeperEvent>;

pub struct Spawner {}

impl Spawner {
    /// The system ends a job when the controller dies, so there is no root keeper to run.
    pub fn spawn(_helper: &Program) -> io::Result<Self> {
        Ok(Self {})
    }

    pub fn from_template(_channel: ChannelWriter) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Nothing is left to remove the folder if the controller is killed.
    pub fn remove_at_end(&self, _folder: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn start(&self, program: Option<&Program>) -> io::Result<Spawned> {
        self.start_on(&Console::default(), program)
    }

    pub fn start_on(&self, console: &Console, program: Option<&Program>) -> io::Result<Spawned> {
        let program = program.ok_or(io::ErrorKind::Unsupported)?;
        let null = File::open("NUL")?;
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        let (their_reader, writer) = io::pipe()?;
        let (reader, their_writer) = io::pipe()?;
        let (their_nudges, nudges) = io::pipe()?;
        let handles = [
            console.stdin.as_ref().map_or(null.as_raw_handle(), AsRawHandle::as_raw_handle),
            their_stdout.as_raw_handle(),
            their_stderr.as_raw_handle(),
            their_reader.as_raw_handle(),
            their_writer.as_raw_handle(),
            their_nudges.as_raw_handle(),
        ];
        let job = Job::new()?;
        let worker = spawn(program, &job, &handles)?;

        let (notify, notices) = mpsc::channel();
        let (tree, orders) = mpsc::channel();
        let _ = notify.send(KeeperEvent::Started);
        let exits = notify.clone();
        thread::Builder::new().spawn(move || exits.send(KeeperEvent::Exited(wait_for(&worker))))?;
        let keeper = Keeper { job, nudges, notify, memory_limit: None, listed: Vec::new() };
        thread::Builder::new().spawn(move || keeper.serve(&orders))?;
        let notices = notices.into_iter();
        Ok(Spawned { tree: Tree(tree), notices, reader, writer, stdout, stderr })
    }

    pub fn release(&self) {}
}

/// Dropping it ends the tree.
pub struct Tree(Sender<KeeperCommand>);

impl Tree {
    pub fn send(&self, order: KeeperCommand) {
        let _ = self.0.send(order);
    }
}

fn wait_for(worker: &OwnedHandle) -> Exit {
    let mut code = 0;
    // SAFETY: plain calls on a handle that we own.
    unsafe {
        WaitForSingleObject(worker.as_raw_handle(), INFINITE);
        GetExitCodeProcess(worker.as_raw_handle(), &raw mut code);
    }
    Exit::Code(code as i32)
}

fn members(processes: &[Held]) -> Vec<Member> {
    processes.iter().map(|process| process.member).collect()
}

struct Keeper {
    job: Job,
    nudges: PipeWriter,
    notify: Sender<KeeperEvent>,
    memory_limit: Option<u64>,
    listed: Vec<Process>,
}

impl Keeper {
    fn serve(mut self, orders: &Receiver<KeeperCommand>) {
        loop {
            let patience = self.memory_limit.map_or(Duration::MAX, |_| MEMORY_INTERVAL);
            match orders.recv_timeout(patience) {
                Ok(KeeperCommand::Dump) => self.nudge(DUMP),
                Ok(KeeperCommand::Interrupt(sweep)) => {
                    self.list(&sweep);
                    self.nudge(INTERRUPT);
                }
                // A console has no Ctrl-Z.
                Ok(KeeperCommand::Pause | KeeperCommand::Resume) => {}
                Ok(KeeperCommand::LimitMemory(bytes)) => self.memory_limit = Some(bytes),
                Ok(KeeperCommand::Kill(sweep)) => {
                    self.list(&sweep);
                    self.kill(&sweep);
                    let used = usage::used_by(self.job.0.as_raw_handle());
                    let _ = self.notify.send(KeeperEvent::Used(used));
                    self.notify_cleared();
                }
                Ok(KeeperCommand::Survey(sweep)) => self.survey(&sweep),
                Ok(KeeperCommand::Measure) => {
                    let gauge =
                        |p: &Held| Some(p.member.gauge(p.command()?, (p.cpu_seconds, p.memory())));
                    let mut processes = self.job.processes();
                    processes.sort_by_key(|process| process.member.birth);
                    let gauges = processes.iter().filter_map(gauge).collect();
                    let _ = self.notify.send(KeeperEvent::Measured(gauges));
                }
                Ok(KeeperCommand::Release) => {
                    let _ = self.job.kill_on_close(false);
                    return;
                }
                Err(RecvTimeoutError::Timeout) => self.check_memory(),
                Err(RecvTimeoutError::Disconnected) => return self.kill(&ProcessFilter::default()),
            }
        }
    }

    fn nudge(&mut self, nudge: u8) {
        let _ = self.nudges.write_all(&[nudge]);
    }

    fn list(&mut self, sweep: &ProcessFilter) {
        // Before the worker has said when it began, it cannot be told from what it started.
        if sweep.since == StartTime::default() {
            return;
        }
        let processes = self.job.processes();
        let command = |pid| processes.iter().find(|p| p.member.pid == pid)?.command();
        sweep.list(&members(&processes), command, &mut self.listed);
    }

    fn survey(&mut self, sweep: &ProcessFilter) {
        let until = Instant::now() + LINGER;
        loop {
            self.listed.clear();
            self.list(sweep);
            if self.listed.is_empty() || Instant::now() > until {
                return self.notify_cleared();
            }
            thread::sleep(Duration::from_millis(ROUND_MILLIS.into()));
        }
    }

    fn kill(&self, sweep: &ProcessFilter) {
        let until = Instant::now() + KILL_LIMIT;
        let mut spared = Vec::new();
        while Instant::now() < until {
            let mut processes = self.job.processes();
            spared.extend(sweep.spared(&members(&processes)));
            processes.retain(|process| !spared.contains(&process.member.pid));
            if spared.is_empty() {
                self.job.terminate();
            }
            processes.iter().for_each(Held::terminate);
            let Some(last) = processes.last() else { return };
            last.ends_within(ROUND_MILLIS);
        }
    }

    fn check_memory(&mut self) {
        let bytes = self.job.processes().iter().map(Held::memory).sum();
        if self.memory_limit.take_if(|limit| bytes > *limit).is_some() {
            let _ = self.notify.send(KeeperEvent::OverMemory(bytes));
        }
    }

    fn notify_cleared(&mut self) {
        let _ = self.notify.send(KeeperEvent::Cleared(std::mem::take(&mut self.listed)));
    }
}
