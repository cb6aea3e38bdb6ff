//! A node's process. It runs a pool, and ends it when the hub has been silent for too long.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use warden_process::monotonic;

use super::wire::{Down, EVIDENCE, Frame, HEARTBEAT, Up};
use crate::outbox::Outbox;
use crate::pool::{Input, Pool};
use crate::{Command, Engine, Event, Launch, Remote, ViewCommand};

/// Events gather for this long, because a message costs the carrier far more than an event does.
const GATHER: Duration = Duration::from_millis(5);
/// Of a lost worker's output, this much of the end goes to the controller.
const LONGEST_EVIDENCE: u64 = 4 << 20;

/// Frames come on standard input and go to standard output, each after its length.
///
/// `paths` pairs each of this node's folders with the controller's.
pub fn serve_as_node(
    launch: Launch,
    workers: usize,
    patience: Duration,
    paths: Vec<(String, String)>,
) -> io::Result<()> {
    let (folder, origin) = (launch.folder.clone(), launch.origin);
    let ((tap, events), (frames, incoming)) = (mpsc::channel(), mpsc::channel());
    let mut own_outbox = None;
    let engine = Engine::spawn(None, |inputs, outbox| {
        outbox.tap.get_or_init(|| Box::new(move |event| drop(tap.send(event.clone()))));
        own_outbox = Some(Arc::clone(&outbox));
        let mut pool = Pool::new(launch, None, inputs, outbox)?;
        Ok(move |inputs: &Receiver<Input>| pool.run(inputs).map_err(|error| error.to_string()))
    })?;
    let now = monotonic().saturating_sub(origin).as_secs_f64();
    let hello = Up::Hello { workers, cores: warden_process::logical_cpus(), now };
    let outbox = own_outbox.expect("the engine was prepared");
    let reporter =
        Reporter { engine: engine.remote(), outbox, folder: folder.clone().into(), paths };
    let ended = frames.clone();
    // Either may block for ever on a frozen carrier, which this thread must outlast.
    thread::spawn(move || read_frames(&frames));
    thread::spawn(move || ended.send(reporter.report(hello, &events).ok().and(None)));

    let remote = engine.remote();
    while let Ok(Some(messages)) = incoming.recv_timeout(patience) {
        messages.into_iter().try_for_each(|message| obey(message, &remote, &folder))?;
    }
    Ok(())
}

fn read_frames(to: &Sender<Option<Vec<Down>>>) {
    let read = |expected| {
        let mut length = [0; 4];
        io::stdin().read_exact(&mut length).ok()?;
        let mut body = vec![0; u32::from_le_bytes(length) as usize];
        io::stdin().read_exact(&mut body).ok()?;
        let frame: Frame<Down> = postcard::from_bytes(&body).ok()?;
        (frame.number == expected).then_some(frame.messages)
    };
    (0..).map_while(read).map(Some).chain([None]).for_each(|messages| drop(to.send(messages)));
}

fn obey(message: Down, engine: &Remote, folder: &Path) -> io::Result<()> {
    engine.command(match message {
        Down::Begin(settings) => Command::Begin(settings),
        Down::Command(command) => Command::FromHub(command),
        Down::Configured { worker, input } => {
            fs::write(folder.join(format!("{worker}.input")), input)?;
            Command::Configured { worker }
        }
        Down::Settle { worker, verdict } => Command::Settle { worker, verdict },
        Down::Stop => Command::Stop,
        Down::Interrupt => Command::Interrupt,
        Down::Kill => Command::Kill,
        Down::Dump => Command::Dump,
        Down::DumpOne { worker } => Command::View(ViewCommand::Dump { worker }),
        Down::Inspect { worker } => Command::View(ViewCommand::Inspect { worker }),
        Down::KillTest { worker, test } => Command::View(ViewCommand::Kill { worker, test }),
    });
    Ok(())
}

struct Reporter {
    engine: Remote,
    outbox: Arc<Outbox>,
    folder: Box<Path>,
    paths: Vec<(String, String)>,
}

impl Reporter {
    /// Returns once the pool's last event is on its way.
    fn report(&self, hello: Up, events: &Receiver<Event>) -> io::Result<()> {
        let mut frame = Frame { number: 0, messages: vec![hello] };
        let (mut beat, mut is_over) = (Instant::now(), false);
        loop {
            let body = postcard::to_stdvec(&frame).map_err(io::Error::other)?;
            io::stdout().write_all(&[&(body.len() as u32).to_le_bytes()[..], &body].concat())?;
            io::stdout().flush()?;
            if is_over {
                return Ok(());
            }
            // The tap has had them. Until now their size has held chatty workers back.
            drop((self.outbox.take(), self.outbox.take_recording()));
            frame = Frame { number: frame.number + 1, messages: Vec::new() };
            let first = events.recv_timeout(HEARTBEAT.saturating_sub(beat.elapsed()));
            thread::sleep(GATHER);
            for event in first.into_iter().chain(events.try_iter()) {
                is_over |= matches!(event, Event::Ended { .. } | Event::Failed { .. });
                self.add(event, &mut frame.messages);
            }
            if beat.elapsed() >= HEARTBEAT {
                beat = Instant::now();
                frame.messages.extend(self.status().map(Up::Status));
            }
        }
    }

    fn status(&self) -> Option<crate::Status> {
        let (answer, status) = mpsc::channel();
        self.engine.command(Command::View(ViewCommand::Status(answer)));
        status.recv().ok()
    }

    fn add(&self, mut event: Event, to: &mut Vec<Up>) {
        match &mut event {
            Event::Lost(loss) => {
                to.extend((0..EVIDENCE.len()).map(|k| self.evidence(loss.worker, k)));
            }
            Event::Inspected { worker, stacks, .. } => {
                to.extend(
                    (usize::from(!*stacks)..EVIDENCE.len()).map(|k| self.evidence(*worker, k)),
                );
            }
            Event::Dumped => {
                let running = self.status().into_iter().flat_map(|status| status.running);
                to.extend(running.map(|active| self.evidence(active.worker, 0)));
            }
            Event::Output { text, .. } => *text = self.relocated(text),
            _ => {}
        }
        to.push(Up::Event(event));
    }

    fn evidence(&self, worker: usize, kind: usize) -> Up {
        let mut text = Vec::new();
        let path = self.folder.join(format!("{worker}.{}", EVIDENCE[kind]));
        let _ = File::options().read(true).write(true).open(path).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LONGEST_EVIDENCE)))?;
            (&file).take(LONGEST_EVIDENCE).read_to_end(&mut text)?;
            // Stacks are read once, and output stays for the test's report.
            if kind == 0 { file.set_len(0) } else { Ok(()) }
        });
        Up::Evidence { worker, kind, text: self.relocated(&text) }
    }

    fn relocated(&self, text: &[u8]) -> Vec<u8> {
        let text = String::from_utf8_lossy(text).into_owned();
        self.paths.iter().fold(text, |text, (own, theirs)| text.replace(own, theirs)).into_bytes()
    }
}
