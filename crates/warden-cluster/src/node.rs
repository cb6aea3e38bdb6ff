//! A node's process. It runs a pool, and ends that when the hub has been silent for too long.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use warden_engine::evidence::worker_file;
use warden_engine::{Command, Engine, Error, EventBus, Launch, Remote, Status, wire};
use warden_process::monotonic;
use warden_protocol::Payload;
use warden_protocol::event::{Event, WorkerInspected, WorkerLost};

use crate::wire::{Frame, HEARTBEAT, ToHub, ToNode};

/// Events gather for this long, because a frame costs the transport far more than an event does.
const GATHER: Duration = Duration::from_millis(5);

/// Frames come on standard input and go to standard output, each after its length.
///
/// `paths` pairs each of this node's folders with the controller's.
pub fn serve_as_node(
    launch: Launch,
    workers: usize,
    hub_timeout: Duration,
    paths: Vec<(String, String)>,
) -> Result<(), Error> {
    let folder = launch.folder.clone();
    let now = launch.timeline_seconds(monotonic());
    let engine = Engine::start(Launch { is_node: true, ..launch }, None, None)?;
    let hello = ToHub::Hello { workers, cores: warden_process::logical_cpus(), now };
    let sender = EventSender { engine: engine.remote(), bus: Arc::clone(engine.bus()), paths };

    // The reader or the writer may block for ever on a frozen transport, so the main thread keeps
    // the deadline.
    // `None` on the channel means that the reader or the writer has ended.
    let (frames, incoming) = mpsc::channel();
    let ended = frames.clone();
    thread::spawn(move || read_frames(&frames));
    thread::spawn(move || {
        let _ = sender.send_events(hello);
        let _ = ended.send(None);
    });
    while let Ok(Some(messages)) = incoming.recv_timeout(hub_timeout) {
        for message in messages {
            engine.remote().command(command_for(message, &folder).map_err(Error::RunFolder)?);
        }
    }
    Ok(())
}

fn read_frames(to: &Sender<Option<Vec<ToNode>>>) {
    for expected in 0.. {
        match wire::read::<Frame<ToNode>>(io::stdin()) {
            Ok(frame) if frame.number == expected => drop(to.send(Some(frame.messages))),
            _ => break,
        }
    }
    let _ = to.send(None);
}

fn command_for(message: ToNode, folder: &Path) -> io::Result<Command> {
    Ok(match message {
        ToNode::Begin(settings) => Command::Begin(settings),
        ToNode::Node(command) => Command::Node(command),
        ToNode::Resume { worker, input } => {
            fs::write(worker_file(folder, worker, "input"), input.0)?;
            Command::Resume { worker }
        }
        ToNode::CloseLostAttempt { worker, reports, wants_retry } => {
            Command::CloseLostAttempt { worker, reports, wants_retry }
        }
        ToNode::Stop => Command::Stop,
        ToNode::Interrupt => Command::Interrupt,
        ToNode::Kill => Command::Kill,
        ToNode::DumpStacks => Command::DumpStacks,
        ToNode::Inspect(worker, command) => Command::Inspect(worker, command),
    })
}

/// Sends the pool's events to the hub.
struct EventSender {
    engine: Remote,
    bus: Arc<EventBus>,
    paths: Vec<(String, String)>,
}

impl EventSender {
    /// Returns once the pool's last event is on its way.
    fn send_events(&self, hello: ToHub) -> io::Result<()> {
        let mut frame = Frame { number: 0, messages: vec![hello] };
        let mut status_sent_at = Instant::now();
        let mut is_over = false;
        loop {
            wire::write(io::stdout(), &frame)?;
            io::stdout().flush()?;
            if is_over {
                return Ok(());
            }
            frame = Frame { number: frame.number + 1, messages: Vec::new() };
            self.bus.wait(HEARTBEAT.saturating_sub(status_sent_at.elapsed()));
            thread::sleep(GATHER);
            for mut event in self.bus.take() {
                is_over |= matches!(event, Event::Ended(_) | Event::EngineFailed(_));
                self.relocate_paths(&mut event);
                frame.messages.push(ToHub::Event(event));
            }
            if status_sent_at.elapsed() >= HEARTBEAT {
                status_sent_at = Instant::now();
                frame.messages.extend(self.status().map(ToHub::Status));
            }
        }
    }

    fn status(&self) -> Option<Status> {
        let (answer, status) = mpsc::channel();
        self.engine.command(Command::Status(answer));
        status.recv().ok()
    }

    /// Names files as the controller knows them, in the texts that no worker's Python has seen.
    fn relocate_paths(&self, event: &mut Event) {
        let texts: Vec<&mut Payload> = match event {
            Event::WorkerLost(WorkerLost { evidence, .. })
            | Event::WorkerInspected(WorkerInspected { evidence, .. }) => {
                evidence.parts_mut().into()
            }
            Event::StacksDumped(event) => event.stacks.iter_mut().map(|(_, text)| text).collect(),
            Event::Output(event) => vec![&mut event.text],
            _ => Vec::new(),
        };
        for bytes in texts {
            let mut text = String::from_utf8_lossy(&bytes.0).into_owned();
            for (own, controllers) in &self.paths {
                text = text.replace(own, controllers);
            }
            bytes.0 = text.into_bytes();
        }
    }
}
