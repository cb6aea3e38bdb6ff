//! Starts workers in jobs. A thread in the controller acts as the keeper of each job.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Threading::{GetExitCodeProcess, INFINITE, WaitForSingleObject};

use super::channel::{DUMP, INTERRUPT};
use super::job::{Job, ProcessHandle};
use super::spawn::spawn;
use super::{Console, usage};
use crate::ancestry::ProcessInfo;
use crate::memory_watch::MemoryWatch;
use crate::types::{KILL_TIMEOUT, SELF_EXIT_TIMEOUT};
use crate::{
    ChannelWriter, Exit, KeeperCommand, KeeperEvent, Process, ProcessFilter, Program, Spawned,
    StartTime,
};

/// The pause between two looks at a job whose processes are expected to exit.
const POLL_MILLIS: u32 = 20;

/// A blocking iterator over a keeper's events, which ends when the tree is gone.
pub type KeeperEvents = mpsc::IntoIter<KeeperEvent>;

/// Starts workers. It has no state, because Windows needs no root keeper.
pub struct Spawner {}

impl Spawner {
    /// The system ends a job when the controller dies, so there is no root keeper to run.
    pub fn spawn(_helper: &Program) -> io::Result<Self> {
        Ok(Self {})
    }

    pub fn from_template(_channel: ChannelWriter) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Does nothing: if the controller is killed, no process remains that could remove the folder.
    pub fn remove_at_end(&self, _folder: &Path) {}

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
        let (their_signal_pipe, signal_pipe) = io::pipe()?;
        let handles = [
            console.stdin.as_ref().map_or(null.as_raw_handle(), AsRawHandle::as_raw_handle),
            their_stdout.as_raw_handle(),
            their_stderr.as_raw_handle(),
            their_reader.as_raw_handle(),
            their_writer.as_raw_handle(),
            their_signal_pipe.as_raw_handle(),
        ];
        let job = Job::new()?;
        let worker = spawn(program, &job, &handles)?;

        let (events, receiver) = mpsc::channel();
        let (tree, commands) = mpsc::channel();
        let _ = events.send(KeeperEvent::Started);
        let exits = events.clone();
        thread::Builder::new().spawn(move || exits.send(KeeperEvent::Exited(wait_for(&worker))))?;
        let keeper = Keeper { job, signal_pipe, events, memory: None, listed: Vec::new() };
        thread::Builder::new().spawn(move || keeper.serve(&commands))?;
        let notices = receiver.into_iter();
        Ok(Spawned { tree: Tree(tree), notices, reader, writer, stdout, stderr })
    }

    pub fn release(&self) {}
}

/// A handle on a worker and its descendants. Dropping the handle kills them.
pub struct Tree(Sender<KeeperCommand>);

impl Tree {
    pub fn send(&self, command: KeeperCommand) {
        let _ = self.0.send(command);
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

fn members(processes: &[ProcessHandle]) -> Vec<ProcessInfo> {
    processes.iter().map(|process| process.member).collect()
}

/// The state of the thread that supervises one job.
struct Keeper {
    job: Job,
    signal_pipe: PipeWriter,
    events: Sender<KeeperEvent>,
    memory: Option<MemoryWatch>,
    listed: Vec<Process>,
}

impl Keeper {
    fn serve(mut self, commands: &Receiver<KeeperCommand>) {
        loop {
            let timeout = self.memory.as_ref().map_or(Duration::MAX, MemoryWatch::interval);
            match commands.recv_timeout(timeout) {
                Ok(KeeperCommand::Dump | KeeperCommand::DumpUnlessAsleep) => {
                    self.signal_worker(DUMP);
                }
                Ok(KeeperCommand::Interrupt(filter)) => {
                    self.list(&filter);
                    self.signal_worker(INTERRUPT);
                }
                // A console has no Ctrl-Z.
                Ok(KeeperCommand::Pause | KeeperCommand::Resume) => {}
                Ok(KeeperCommand::WatchMemory(limit)) => {
                    self.memory = Some(MemoryWatch::new(limit));
                }
                Ok(KeeperCommand::Kill(filter)) => {
                    self.list(&filter);
                    self.kill(&filter);
                    let used = usage::usage_of(self.job.0.as_raw_handle());
                    let _ = self.events.send(KeeperEvent::Used(used));
                    self.notify_cleared();
                }
                Ok(KeeperCommand::Survey(filter)) => self.survey(&filter),
                Ok(KeeperCommand::Measure) => {
                    let measure = |p: &ProcessHandle| {
                        Some(p.member.with_usage(p.command()?, (p.cpu_seconds, p.memory())))
                    };
                    let mut processes = self.job.processes();
                    processes.sort_by_key(|process| process.member.start_time);
                    let usages = processes.iter().filter_map(measure).collect();
                    let _ = self.events.send(KeeperEvent::Measured(usages));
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

    fn signal_worker(&mut self, signal: u8) {
        let _ = self.signal_pipe.write_all(&[signal]);
    }

    fn list(&mut self, filter: &ProcessFilter) {
        // Until the worker has reported its start time, it cannot be told from its descendants.
        if filter.since == StartTime::default() {
            return;
        }
        let processes = self.job.processes();
        let command = |pid| processes.iter().find(|p| p.member.pid == pid)?.command();
        filter.list(&members(&processes), command, &mut self.listed);
    }

    fn survey(&mut self, filter: &ProcessFilter) {
        let until = Instant::now() + SELF_EXIT_TIMEOUT;
        loop {
            self.listed.clear();
            self.list(filter);
            if self.listed.is_empty() || Instant::now() > until {
                return self.notify_cleared();
            }
            thread::sleep(Duration::from_millis(POLL_MILLIS.into()));
        }
    }

    fn kill(&self, filter: &ProcessFilter) {
        let until = Instant::now() + KILL_TIMEOUT;
        let mut spared = Vec::new();
        while Instant::now() < until {
            let mut processes = self.job.processes();
            spared.extend(filter.spared(&members(&processes)));
            processes.retain(|process| !spared.contains(&process.member.pid));
            if spared.is_empty() {
                self.job.terminate();
            }
            processes.iter().for_each(ProcessHandle::terminate);
            let Some(last) = processes.last() else { return };
            last.ends_within(POLL_MILLIS);
        }
    }

    fn check_memory(&mut self) {
        let Some(watch) = &mut self.memory else { return };
        let bytes = self.job.processes().iter().map(ProcessHandle::memory).sum();
        if let Some(event) = watch.sample(bytes) {
            let _ = self.events.send(event);
        }
        if watch.limit.take_if(|limit| bytes > *limit).is_some() {
            let _ = self.events.send(KeeperEvent::OverMemory(bytes));
        }
    }

    fn notify_cleared(&mut self) {
        let _ = self.events.send(KeeperEvent::Cleared(std::mem::take(&mut self.listed)));
    }
}
