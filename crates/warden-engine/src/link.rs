//! A worker's connection to the engine.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use warden_process::{Channel, StartTime, StartTimeClock, UsageMeter, monotonic};
use warden_protocol::frame;

use crate::board::{RunBoard, WorkerBoard};
use crate::protocol::{self, Reply, Welcome};
use crate::{HoldMessage, Message, Need, Phase, Ticket};

pub enum Claim {
    Run(Ticket),
    /// Nothing now, but perhaps once this test is over.
    Later,
    Finish,
}

/// What the engine wants of a worker that has collected.
pub enum AfterCollection {
    Work,
    Fingerprint,
    Serve { reseed: Vec<usize> },
}

#[derive(Default)]
struct Unsent {
    bytes: Vec<u8>,
    messages: u64,
}

pub struct Link {
    channel: Channel,
    welcome: Welcome,
    run: RunBoard,
    board: WorkerBoard,
    births: StartTimeClock,
    unsent: Mutex<Unsent>,
    meter: OnceLock<Mutex<UsageMeter>>,
}

impl Link {
    pub fn new(channel: Channel) -> io::Result<Self> {
        let welcome: Welcome = protocol::read(channel.reader())?;
        let link = Self {
            run: RunBoard::open(&welcome.folder)?,
            board: WorkerBoard::open(&welcome.board)?,
            births: StartTimeClock::default(),
            unsent: Mutex::default(),
            meter: OnceLock::new(),
            channel,
            welcome,
        };
        link.send(&Message::Hello(link.birth()))?;
        Ok(link)
    }

    pub fn number(&self) -> usize {
        self.welcome.number
    }

    pub fn name(&self) -> usize {
        self.welcome.name
    }

    pub fn may_be_fingerprinted(&self) -> bool {
        self.welcome.may_be_fingerprinted
    }

    pub fn folder(&self) -> &Path {
        &self.welcome.folder
    }

    pub fn birth(&self) -> StartTime {
        self.births.now()
    }

    pub fn into_channel(self) -> Channel {
        self.channel
    }

    /// The message leaves with the next one that is sent, which is before any more test code runs.
    pub fn queue(&self, message: &Message) -> io::Result<()> {
        let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let mut unsent = self.unsent.lock().expect("no holder panics");
        frame::encode(self.welcome.marker, &body, &mut unsent.bytes);
        unsent.messages += 1;
        Ok(())
    }

    pub fn flush(&self) -> io::Result<()> {
        let mut unsent = self.unsent.lock().expect("no holder panics");
        self.channel.writer().write_all(&unsent.bytes)?;
        self.board.count_sent(std::mem::take(&mut unsent.messages));
        unsent.bytes.clear();
        Ok(())
    }

    pub fn send(&self, message: &Message) -> io::Result<()> {
        self.queue(message)?;
        self.flush()
    }

    /// Blocks until the engine lets the worker go on.
    pub fn await_reply(&self) -> io::Result<AfterCollection> {
        Ok(match protocol::read(self.channel.reader())? {
            Reply::Fingerprint => AfterCollection::Fingerprint,
            Reply::Serve { reseed } => AfterCollection::Serve { reseed },
            _ => AfterCollection::Work,
        })
    }

    /// Blocks for the answer. Returns whether the timeout is taken back.
    pub fn excuse_timeout(&self) -> io::Result<bool> {
        self.send(&Message::Debugged)?;
        Ok(protocol::read::<Reply>(self.channel.reader())? == Reply::Proceed)
    }

    /// Blocks until the terminal is this worker's. Returns `false` if it never will be.
    pub fn borrow_terminal(&self) -> io::Result<bool> {
        self.send(&Message::Hold(HoldMessage::WantTerminal))?;
        Ok(protocol::read::<Reply>(self.channel.reader())? == Reply::Proceed)
    }

    /// Replaces the deadline. A condemned worker keeps the one it has.
    pub fn set_clock(&self, limit: Option<Duration>, spent: Duration) -> io::Result<()> {
        match self.board.next_epoch() {
            Some(epoch) => self.send(&Message::Clock { epoch, limit, spent }),
            None => self.flush(),
        }
    }

    pub fn enter(&self, phase: Phase) -> io::Result<()> {
        self.board.enter(phase);
        self.flush()
    }

    /// The next test, if that needs no round trip.
    pub fn claim_leased(&self) -> Option<Claim> {
        if self.run.stopped() || self.condemned() {
            Some(Claim::Finish)
        } else {
            self.board.take().map(Claim::Run)
        }
    }

    pub fn ask(&self, need: Need) -> io::Result<Claim> {
        if need == Need::Now {
            self.set_clock(None, Duration::ZERO)?;
        }
        self.send(&Message::Ask(need))?;
        Ok(match protocol::read(self.channel.reader())? {
            Reply::Run(ticket) => Claim::Run(ticket),
            Reply::Later => Claim::Later,
            _ => Claim::Finish,
        })
    }

    /// Begins the claimed test, unless the run or this worker has been stopped since the claim.
    pub fn start(&self, limit: Option<Duration>, payload: Vec<u8>) -> io::Result<bool> {
        let epoch = if self.run.stopped() { None } else { self.board.next_epoch() };
        let Some(epoch) = epoch else { return Ok(false) };
        self.board.enter(Phase::Setup);
        self.queue(&Message::Started { birth: self.birth(), at: monotonic(), payload })?;
        self.send(&Message::Clock { epoch, limit, spent: Duration::ZERO })?;
        Ok(true)
    }

    /// From here on each attempt is measured.
    pub fn record(&self) -> io::Result<()> {
        self.meter.get_or_init(Mutex::default);
        self.lap()
    }

    pub fn lap(&self) -> io::Result<()> {
        let Some(meter) = self.meter.get() else { return Ok(()) };
        let (at, reading) = (monotonic(), meter.lock().expect("no holder panics").read());
        self.queue(&Message::Lap { at, reading })
    }

    /// Marks the end of a test's code. What is unsent leaves with the start of the next.
    pub fn leave_test(&self) {
        self.board.enter(Phase::Between);
    }

    pub fn count_failure(&self) {
        self.run.count_failures(1);
    }

    pub fn stop_run(&self) {
        self.run.stop();
    }

    pub fn is_run_stopped(&self) -> bool {
        self.run.stopped()
    }

    pub fn condemned(&self) -> bool {
        self.board.condemned()
    }

    pub fn interrupted(&self) -> bool {
        self.board.interrupted()
    }
}
