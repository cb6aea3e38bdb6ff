//! The threads that block on one worker's descriptors, so that the pool's thread never does.

use std::io::{self, PipeReader, Read};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use warden_core::frame::{Decoder, Marker};
use warden_process::{ChannelReader, Notice, Notices};

use crate::board::WorkerBoard;
use crate::outbox::Outbox;
use crate::pool::Input;
use crate::{Message, Stream};

const READ_SIZE: usize = 1 << 18;
/// A line longer than this is passed on in parts.
const LONGEST_LINE: usize = 1 << 20;

/// A worker with this many tests leased will not need an answer soon...
const DEEP_LEASE: usize = 100;
/// ...so its messages may gather for this long. Waking three threads for each would cost more
/// than an empty test does.
const GATHER: Duration = Duration::from_millis(20);
const QUIET: Duration = Duration::from_millis(500);

/// News about one worker.
pub(crate) enum News {
    Messages(Vec<Message>),
    ChannelClosed { damaged: bool },
    Notice(Notice),
    KeeperGone,
    OutputClosed,
}

#[derive(Clone)]
pub(crate) struct Readers {
    worker: usize,
    inputs: Sender<Input>,
    /// When the worker last printed, and a way to end the gathering at that moment.
    printed: Arc<(Mutex<Option<Instant>>, Condvar)>,
}

impl Readers {
    pub fn new(worker: usize, inputs: Sender<Input>) -> Self {
        Self { worker, inputs, printed: Arc::default() }
    }

    /// Not for a worker that prints: its output would run ahead of the tests that it belongs to.
    fn gather(&self) {
        let (printed, wake) = &*self.printed;
        let quiet = |at: &mut Option<Instant>| at.is_none_or(|at| at.elapsed() > QUIET);
        drop(wake.wait_timeout_while(printed.lock().expect("no holder panics"), GATHER, quiet));
    }

    fn let_messages_catch_up(&self) {
        let (printed, wake) = &*self.printed;
        let before = printed.lock().expect("no holder panics").replace(Instant::now());
        if before.is_none_or(|at| at.elapsed() > QUIET) {
            wake.notify_one();
            thread::sleep(GATHER / 20);
        }
    }

    fn spawn(&self, read: impl FnOnce(&Self) -> News + Send + 'static) -> io::Result<()> {
        let this = self.clone();
        thread::Builder::new()
            .name("warden-reader".into())
            .spawn(move || this.tell(read(&this)))?;
        Ok(())
    }

    fn tell(&self, news: News) {
        let _ = self.inputs.send(Input::News(self.worker, news));
    }

    pub fn notices(&self, notices: Notices) -> io::Result<()> {
        self.spawn(|this| {
            notices.for_each(|notice| this.tell(News::Notice(notice)));
            News::KeeperGone
        })
    }

    pub fn messages(
        &self,
        mut channel: ChannelReader,
        marker: Marker,
        board: Arc<WorkerBoard>,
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
                this.tell(News::Messages(messages));
                if damaged {
                    return News::ChannelClosed { damaged };
                }
                if gather && board.leased() >= DEEP_LEASE {
                    this.gather();
                }
            }
            News::ChannelClosed { damaged: false }
        })
    }

    /// With `whole_lines`, a line waits for its end, so that another worker's cannot break into it.
    pub fn output(
        &self,
        mut pipe: PipeReader,
        stream: Stream,
        whole_lines: bool,
        to: Arc<Outbox>,
    ) -> io::Result<()> {
        self.spawn(move |this| {
            let (mut line, mut bytes) = (Vec::new(), vec![0; READ_SIZE]);
            while let Some(length) = read_some(&mut pipe, &mut bytes) {
                this.let_messages_catch_up();
                let ended = bytes[..length].iter().rposition(|&byte| byte == b'\n' || !whole_lines);
                let (whole, rest) = bytes[..length].split_at(ended.map_or(0, |at| at + 1));
                line.extend(whole);
                if ended.is_some() || line.len() > LONGEST_LINE {
                    to.post_output(stream, std::mem::take(&mut line));
                }
                line.extend(rest);
            }
            if !line.is_empty() {
                line.push(b'\n');
                to.post_output(stream, line);
            }
            News::OutputClosed
        })
    }
}

/// `None` at the end, however it came.
fn read_some(from: &mut impl Read, into: &mut [u8]) -> Option<usize> {
    loop {
        match from.read(into) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.ok().filter(|&length| length > 0),
        }
    }
}
