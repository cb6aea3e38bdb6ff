//! The threads that block on one worker's descriptors, so that the pool's thread never does.

use std::io::{self, PipeReader, Read};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use warden_process::{ChannelReader, KeeperEvent, KeeperEvents};
use warden_protocol::Payload;
use warden_protocol::event::Output;
use warden_protocol::frame::{Decoder, Marker};

use super::state::PoolInput;
use crate::EventBus;
use crate::shared_state::SharedWorkerState;
use crate::wire::Message;

const READ_SIZE: usize = 1 << 18;
/// A line longer than this is passed on in parts.
const LONGEST_LINE: usize = 1 << 20;
/// An unfinished line that gets no more bytes for this long may be a prompt, and is passed on.
const PROMPT_TIME: Duration = Duration::from_millis(20);

/// Less than any test takes. A worker needs no reply until its lease is used up, so its messages
/// can wait this long for each leased test.
const SHORTEST_TEST: Duration = Duration::from_micros(50);
/// The longest that messages wait, to be read together. Waking three threads for each message would
/// cost more than an empty test does.
const GATHER: Duration = Duration::from_millis(20);
/// A worker that has not printed for this long counts as quiet.
const QUIET: Duration = Duration::from_millis(500);

/// What a reader thread has learnt about its worker.
pub(crate) enum WorkerUpdate {
    Messages(Vec<Message>),
    ChannelClosed { damaged: bool },
    Keeper(KeeperEvent),
    KeeperGone,
    OutputClosed,
}

/// Starts the reader threads of one worker.
#[derive(Clone)]
pub(crate) struct Readers {
    worker: usize,
    inputs: Sender<PoolInput>,
    /// When the worker last printed. The condition variable ends [`Self::gather`] when it prints.
    printed: Arc<(Mutex<Option<Instant>>, Condvar)>,
}

impl Readers {
    pub fn new(worker: usize, inputs: Sender<PoolInput>) -> Self {
        Self { worker, inputs, printed: Arc::default() }
    }

    /// Pauses so that messages accumulate, unless the worker has printed lately. Its output would
    /// otherwise be shown ahead of the tests that it belongs to.
    fn gather(&self, leased: usize) {
        let pause = GATHER.min(SHORTEST_TEST * leased as u32);
        let (printed, wake) = &*self.printed;
        let quiet = |at: &mut Option<Instant>| at.is_none_or(|at| at.elapsed() > QUIET);
        drop(wake.wait_timeout_while(printed.lock().expect("no holder panics"), pause, quiet));
    }

    /// Records that the worker has printed. If it was quiet, its gathered messages get to go first.
    fn let_messages_catch_up(&self) {
        let (printed, wake) = &*self.printed;
        let before = printed.lock().expect("no holder panics").replace(Instant::now());
        if before.is_none_or(|at| at.elapsed() > QUIET) {
            wake.notify_one();
            thread::sleep(GATHER / 20);
        }
    }

    /// Runs `read` on a new thread, and sends its result as the last update.
    fn spawn(&self, read: impl FnOnce(&Self) -> WorkerUpdate + Send + 'static) -> io::Result<()> {
        let this = self.clone();
        thread::Builder::new()
            .name("warden-reader".into())
            .spawn(move || this.send(read(&this)))?;
        Ok(())
    }

    fn send(&self, update: WorkerUpdate) {
        let _ = self.inputs.send(PoolInput::Worker(self.worker, update));
    }

    /// Passes on the events of the worker's keeper.
    pub fn keeper_events(&self, events: KeeperEvents) -> io::Result<()> {
        self.spawn(|this| {
            events.for_each(|event| this.send(WorkerUpdate::Keeper(event)));
            WorkerUpdate::KeeperGone
        })
    }

    /// Decodes the frames on the worker's channel, and passes the messages on.
    pub fn messages(
        &self,
        mut channel: ChannelReader,
        marker: Marker,
        shared: Arc<SharedWorkerState>,
    ) -> io::Result<()> {
        self.spawn(move |this| {
            let (mut decoder, mut bytes) = (Decoder::new(marker), vec![0; READ_SIZE]);
            while let Some(length) = read_some(&mut channel, &mut bytes) {
                decoder.feed(&bytes[..length]);
                let mut messages = Vec::new();
                let damaged = loop {
                    match decoder.next_body().map(|body| body.map(postcard::from_bytes)) {
                        Ok(Some(Ok(message))) => messages.push(message),
                        Ok(None) => break false,
                        Ok(Some(Err(_))) | Err(_) => break true,
                    }
                };
                let gather = !messages.is_empty() && length < READ_SIZE;
                this.send(WorkerUpdate::Messages(messages));
                if damaged {
                    return WorkerUpdate::ChannelClosed { damaged };
                }
                if gather {
                    this.gather(shared.leased());
                }
            }
            WorkerUpdate::ChannelClosed { damaged: false }
        })
    }

    /// Publishes the worker's output in whole lines, so that workers' lines do not mix. With
    /// `has_prompts`, an unfinished line is published too after [`PROMPT_TIME`].
    pub fn output(
        &self,
        mut pipe: PipeReader,
        is_stderr: bool,
        has_prompts: bool,
        to: Arc<EventBus>,
    ) -> io::Result<()> {
        let mut bytes = vec![0; READ_SIZE];
        let mut read = move || read_some(&mut pipe, &mut bytes).map(|n| bytes[..n].to_vec());
        if !has_prompts {
            return self.spawn(move |this| this.relay(is_stderr, &to, |_| read()));
        }
        // A pipe cannot be read with a time limit on every platform, but a channel can.
        let (send, chunks) = mpsc::sync_channel(1);
        let read_chunks = move || std::iter::from_fn(read).try_for_each(|chunk| send.send(chunk));
        thread::Builder::new().spawn(read_chunks)?;
        self.spawn(move |this| {
            this.relay(is_stderr, &to, |is_line_open| {
                let timeout = if is_line_open { PROMPT_TIME } else { Duration::MAX };
                match chunks.recv_timeout(timeout) {
                    Err(RecvTimeoutError::Timeout) => Some(Vec::new()),
                    chunk => chunk.ok(),
                }
            })
        })
    }

    /// Publishes the chunks from `next` in whole lines. `next` is passed whether a line is
    /// unfinished, and returns an empty chunk to have that line published as it is.
    fn relay(
        &self,
        is_stderr: bool,
        to: &EventBus,
        mut next: impl FnMut(bool) -> Option<Vec<u8>>,
    ) -> WorkerUpdate {
        let mut line = Vec::new();
        while let Some(chunk) = next(!line.is_empty()) {
            self.let_messages_catch_up();
            let ended = chunk.iter().rposition(|&byte| byte == b'\n');
            let (whole, rest) = chunk.split_at(ended.map_or(0, |at| at + 1));
            line.extend(whole);
            if ended.is_some() || chunk.is_empty() || line.len() > LONGEST_LINE {
                to.publish_output(Output { is_stderr, text: Payload(std::mem::take(&mut line)) });
            }
            line.extend(rest);
        }
        if !line.is_empty() {
            line.push(b'\n');
            to.publish_output(Output { is_stderr, text: Payload(line) });
        }
        WorkerUpdate::OutputClosed
    }
}

/// Reads some bytes. Returns `None` at the end of the stream, or on an error.
fn read_some(from: &mut impl Read, into: &mut [u8]) -> Option<usize> {
    loop {
        match from.read(into) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.ok().filter(|&length| length > 0),
        }
    }
}
