//! A node's process. It runs a pool, and ends that when the hub has been silent for too long.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{fs, thread};

use warden_engine::evidence::worker_file;
use warden_engine::{Command, Engine, Error, EventBus, Launch, Remote, Status, wire};
use warden_process::monotonic;
use warden_protocol::Payload;
use warden_protocol::event::{Event, WorkerInspected, WorkerLost};

use crate::missing::lookups::Lookups;
use crate::returning::outputs::Outputs;
use crate::sending::copy::ProjectCopy;
use crate::wire::{Frame, HEARTBEAT, Output, ToHub, ToNode};

/// Events gather for this long, because a frame costs the transport far more than an event does.
const GATHER: Duration = Duration::from_millis(5);
/// The least time between two searches for files that tests have written.
const SCAN: Duration = Duration::from_secs(1);
/// A frame takes no more of the files once it has this many bytes of them.
const FRAME_BYTES: usize = 1 << 20;

/// Frames come on standard input and go to standard output, each after its length.
///
/// `paths` pairs each of this node's folders with the controller's. Workers append their failed
/// lookups to `lookup_log`.
pub fn serve_as_node(
    launch: Launch,
    workers: usize,
    hub_timeout: Duration,
    paths: Vec<(String, String)>,
    copy: ProjectCopy,
    lookup_log: &Path,
) -> Result<(), Error> {
    let folder = launch.folder.clone();
    let now = launch.timeline_seconds(monotonic());
    let outputs = Outputs::new(copy);
    let lookups =
        Lookups::new(Arc::clone(&outputs.placeholders), lookup_log).map_err(Error::RunFolder)?;
    let (tests_running, outputs) = start_returning(outputs);
    let engine = Engine::start(Launch { is_node: true, ..launch }, None, None)?;
    let hello = ToHub::Hello { workers, cores: warden_process::logical_cpus(), now };
    let bus = Arc::clone(engine.bus());
    let mut sender = EventSender { engine: engine.remote(), bus, paths, lookups, outputs };

    // The reader or the writer may block for ever on a frozen transport, so the main thread keeps
    // the deadline.
    // `None` on the channel means that the reader or the writer has ended.
    let (frames, incoming) = mpsc::channel();
    let ended = frames.clone();
    thread::spawn(move || read_frames(&frames));
    thread::spawn(move || {
        let _ = sender.send_events(hello, tests_running);
        let _ = ended.send(None);
    });
    while let Ok(Some(messages)) = incoming.recv_timeout(hub_timeout) {
        for message in messages {
            engine.remote().command(command_for(message, &folder).map_err(Error::RunFolder)?);
        }
    }
    Ok(())
}

/// Starts the thread that reads the written files. Dropping the sender says that the tests have
/// ended, and the receiver is disconnected after the last file.
fn start_returning(mut outputs: Outputs) -> (Sender<()>, Receiver<Output>) {
    let (tests_running, tests) = mpsc::channel();
    let (to_hub, received) = mpsc::sync_channel(16);
    thread::spawn(move || {
        let mut send = |output| drop(to_hub.send(output));
        let mut pause = SCAN;
        while tests.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let began = Instant::now();
            outputs.send_settled(&mut send);
            // A large project must not take the tests' time.
            pause = SCAN.max(began.elapsed() * 10);
        }
        outputs.send_rest(&mut send);
    });
    (tests_running, received)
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

/// Sends the pool's events, and the tests' lookups and files, to the hub.
struct EventSender {
    engine: Remote,
    bus: Arc<EventBus>,
    paths: Vec<(String, String)>,
    lookups: Lookups,
    outputs: Receiver<Output>,
}

impl EventSender {
    /// Returns once the pool's last event is on its way.
    fn send_events(&mut self, hello: ToHub, tests_running: Sender<()>) -> io::Result<()> {
        let mut frames = 0..;
        let mut send = |messages| {
            wire::write(
                io::stdout(),
                &Frame { number: frames.next().unwrap_or_default(), messages },
            )?;
            io::stdout().flush()
        };
        send(vec![hello])?;
        let mut status_sent_at = Instant::now();
        let (mut last_event, mut has_files) = (None, false);
        while last_event.is_none() {
            if !has_files {
                self.bus.wait(HEARTBEAT.saturating_sub(status_sent_at.elapsed()));
            }
            thread::sleep(GATHER);
            let events = self.bus.take();
            // Lookups are taken after the events, so that no result arrives before what it lacked.
            let mut messages: Vec<_> = self.lookups.take().into_iter().map(ToHub::Lookup).collect();
            has_files = self.take_outputs(Duration::ZERO, &mut messages).unwrap_or(false);
            for mut event in events {
                self.relocate_paths(&mut event);
                match event {
                    Event::Ended(_) | Event::EngineFailed(_) => last_event = Some(event),
                    event => messages.push(ToHub::Event(event)),
                }
            }
            if status_sent_at.elapsed() >= HEARTBEAT {
                status_sent_at = Instant::now();
                messages.extend(self.status().map(ToHub::Status));
            }
            send(messages)?;
        }
        drop(tests_running);
        // The last event makes the hub dismiss this node, so the files must go first.
        let mut messages = Vec::new();
        while self.take_outputs(HEARTBEAT, &mut messages).is_some() {
            send(std::mem::take(&mut messages))?;
        }
        messages.extend(last_event.map(ToHub::Event));
        send(messages)
    }

    /// Adds files to a frame. Returns whether there were any, or `None` after the last.
    fn take_outputs(&self, mut timeout: Duration, messages: &mut Vec<ToHub>) -> Option<bool> {
        let mut bytes = 0;
        while bytes < FRAME_BYTES {
            let output = match self.outputs.recv_timeout(timeout) {
                Ok(output) => output,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return None,
            };
            bytes += if let Output::Chunk(chunk) = &output { chunk.0.len() } else { 256 };
            messages.push(ToHub::Output(output));
            timeout = GATHER;
        }
        Some(bytes > 0)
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
