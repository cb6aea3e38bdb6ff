//! A run's side of the line to its host. The engine only ever adds to a queue.

use std::io::{self, BufWriter, Write};
use std::net::Shutdown;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use warden_engine::{Command, Engine, Event, Remote, ViewCommand};
use warden_host::{LoopbackClient, write_line};
use warden_protocol::timeline::TimelineEvent;

use crate::messages::{ToController, ToHost};

/// Messages gather for this long, so that a fast test wakes no thread.
const TICK: Duration = Duration::from_millis(100);
/// For a worker to write its stacks.
const DUMP_TIME: Duration = Duration::from_millis(100);

/// Dropping it waits until the host has read everything.
pub struct Feed {
    news: Sender<ToHost>,
    closing: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Feed {
    pub fn open(engine: &Engine, key: &str, run: u64) -> io::Result<Self> {
        let mut client = LoopbackClient::connect(key)?;
        let mut stream = BufWriter::new(client.stream().try_clone()?);
        write_line(&mut stream, &run)?;
        stream.flush()?;
        let ((news, queue), (closing, closed)) = (mpsc::channel(), mpsc::channel());
        let (tap, asked, obeying) = (news.clone(), engine.remote(), engine.remote());
        engine.tap(move |event| translate(event, |news| drop(tap.send(news))));
        let write = move || {
            let _ = pass_on(&queue, &closed, &asked, &mut stream);
            let _ = stream.get_ref().shutdown(Shutdown::Write);
        };
        let read = move || std::iter::from_fn(|| client.read()).for_each(|w| obey(w, &obeying));
        let threads =
            vec![thread::Builder::new().spawn(write)?, thread::Builder::new().spawn(read)?];
        Ok(Self { news, closing: Some(closing), threads })
    }

    /// `json` is one [`ToHost`].
    pub fn send(&self, json: &[u8]) -> io::Result<()> {
        let _ = self.news.send(serde_json::from_slice(json)?);
        Ok(())
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.closing = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn translate(event: &Event, tell: impl Fn(ToHost)) {
    match event {
        Event::Timeline(TimelineEvent::Planned(plan)) => {
            let ids = plan.suite.tests.iter().map(|t| String::from_utf8_lossy(&t.id).into_owned());
            tell(ToHost::Planned { ids: ids.collect(), slots: plan.slots });
        }
        Event::Timeline(TimelineEvent::Grown { slots, .. }) => tell(ToHost::Slots(*slots)),
        Event::Timeline(TimelineEvent::Attempt(attempt)) => {
            tell(ToHost::Attempt(Box::new(attempt.clone())))
        }
        Event::Abandoned { tests, .. } => tell(ToHost::Abandoned(tests.clone())),
        Event::Ended { leaks, .. } => {
            for leak in leaks {
                let (pid, command) = (leak.process.pid, leak.process.command.clone());
                tell(ToHost::Leak { test: leak.test, pid, command });
            }
        }
        _ => {}
    }
}

fn pass_on(
    queue: &Receiver<ToHost>,
    closed: &Receiver<()>,
    engine: &Remote,
    mut to: impl Write,
) -> io::Result<()> {
    loop {
        let is_last = closed.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
        let (answer, status) = mpsc::channel();
        engine.command(Command::View(ViewCommand::Status(answer)));
        let status = status.recv().map(ToHost::Status);
        queue.try_iter().chain(status).try_for_each(|news| write_line(&mut to, &news))?;
        to.flush()?;
        if is_last {
            return Ok(());
        }
    }
}

fn obey(wish: ToController, engine: &Remote) {
    engine.command(match wish {
        ToController::Abort(reason) => Command::Abort { reason },
        ToController::Kill { worker, test } => Command::View(ViewCommand::Kill { worker, test }),
        ToController::Inspect { worker, stacks } => {
            if stacks {
                engine.command(Command::View(ViewCommand::Dump { worker }));
                thread::sleep(DUMP_TIME);
            }
            Command::View(ViewCommand::Inspect { worker })
        }
    });
}
