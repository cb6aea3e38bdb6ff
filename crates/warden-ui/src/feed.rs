//! A run's connection to its host: a subscriber to the run's events, and the host's commands.
//!
//! The engine's thread only adds to a queue, so a slow page never delays a test.

use std::io::{self, BufWriter, Write};
use std::net::Shutdown;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use warden_engine::{Command, Engine, InspectCommand, Remote};
use warden_host::{LoopbackClient, write_line};
use warden_protocol::event::Event;
use warden_protocol::timeline::TimelineEvent;

use crate::messages::{ToController, ToHost};

/// Messages gather for this long, so that a fast test wakes no thread.
const TICK: Duration = Duration::from_millis(100);
/// How long a worker gets to write its stacks.
const DUMP_TIME: Duration = Duration::from_millis(100);

/// The open connection. Dropping it waits until the host has read everything.
pub struct Feed {
    messages: Sender<ToHost>,
    closing: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Feed {
    pub fn open(engine: &Engine, key: &str, run: u64) -> io::Result<Self> {
        let mut client = LoopbackClient::connect(key)?;
        let mut stream = BufWriter::new(client.stream().try_clone()?);
        write_line(&mut stream, &run)?;
        stream.flush()?;
        let (messages, queue) = mpsc::channel();
        let (closing, closed) = mpsc::channel();
        let to_host = messages.clone();
        engine.bus().subscribe(move |event: &Event| {
            translate(event, |message| drop(to_host.send(message)));
        });
        let remote = engine.remote();
        let write = move || {
            let _ = write_messages(&queue, &closed, &remote, &mut stream);
            let _ = stream.get_ref().shutdown(Shutdown::Write);
        };
        let remote = engine.remote();
        let read = move || {
            while let Some(command) = client.read() {
                handle_command(command, &remote);
            }
        };
        let threads =
            vec![thread::Builder::new().spawn(write)?, thread::Builder::new().spawn(read)?];
        Ok(Self { messages, closing: Some(closing), threads })
    }

    /// `json` is one [`ToHost`].
    pub fn send(&self, json: &[u8]) -> io::Result<()> {
        let _ = self.messages.send(serde_json::from_slice(json)?);
        Ok(())
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.closing = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn translate(event: &Event, send: impl Fn(ToHost)) {
    match event {
        Event::Timeline(TimelineEvent::Planned(plan)) => {
            let ids = plan.suite.tests.iter().map(|t| String::from_utf8_lossy(&t.id).into_owned());
            send(ToHost::Planned { ids: ids.collect(), slots: plan.slots });
        }
        Event::Timeline(TimelineEvent::Grown { slots, .. }) => send(ToHost::Slots(*slots)),
        Event::Timeline(TimelineEvent::Attempt(attempt)) => {
            send(ToHost::Attempt(Box::new(attempt.clone())));
        }
        Event::Ended(event) => {
            for leak in &event.leaks {
                let (pid, command) = (leak.process.pid, leak.process.command.clone());
                send(ToHost::Leak { test: leak.test, pid, command });
            }
        }
        _ => {}
    }
}

fn write_messages(
    queue: &Receiver<ToHost>,
    closed: &Receiver<()>,
    engine: &Remote,
    mut to: impl Write,
) -> io::Result<()> {
    loop {
        let is_last = closed.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
        let (answer, status) = mpsc::channel();
        engine.command(Command::Status(answer));
        let status = status.recv().map(ToHost::Status);
        queue.try_iter().chain(status).try_for_each(|message| write_line(&mut to, &message))?;
        to.flush()?;
        if is_last {
            return Ok(());
        }
    }
}

fn handle_command(command: ToController, engine: &Remote) {
    engine.command(match command {
        ToController::Abort(reason) => Command::Abort { reason },
        ToController::Kill { worker, test } => {
            Command::Inspect(worker, InspectCommand::KillTest(test))
        }
        ToController::Inspect { worker, stacks } => {
            if stacks {
                engine.command(Command::Inspect(worker, InspectCommand::DumpStacks));
                thread::sleep(DUMP_TIME);
            }
            Command::Inspect(worker, InspectCommand::Measure)
        }
    });
}
