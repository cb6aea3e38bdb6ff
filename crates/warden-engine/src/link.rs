//! A worker's connection to the engine.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use warden_core::resources::slot_numbers::HeldSlots;
use warden_process::{
    Channel, StartTime, StartTimeClock, UsageMeter, monotonic, own_resident_bytes,
};
use warden_protocol::outcome::{Phase, PhaseReport};
use warden_protocol::{Payload, frame};

use crate::Assignment;
use crate::shared_state::{SharedRunState, SharedWorkerState};
use crate::wire::{self, HoldMessage, Message, Need, Reply, Welcome};

/// The answer to a worker that wants its next test.
pub enum Claim {
    Run(Assignment),
    /// No test is available now. The worker should ask again when its current test is over.
    Later,
    Finish,
}

/// What the engine wants of a worker that has collected.
pub enum AfterCollection {
    /// Run tests.
    Work,
    /// Send a fingerprint, and wait for another reply.
    Fingerprint,
    /// Become the template. Each fork reseeds the random generators at these indexes.
    Serve { reseed: Vec<usize> },
}

/// Frames that wait for the next flush.
#[derive(Default)]
struct Unsent {
    bytes: Vec<u8>,
    messages: u64,
}

/// A worker's end of its channel, and its view of the shared memory.
pub struct Link {
    channel: Channel,
    welcome: Welcome,
    run: SharedRunState,
    shared: SharedWorkerState,
    start_times: StartTimeClock,
    unsent: Mutex<Unsent>,
    has_started_a_test: AtomicBool,
    /// Set only in a run that has a timeline.
    meter: OnceLock<Mutex<UsageMeter>>,
}

impl Link {
    pub fn new(channel: Channel) -> io::Result<Self> {
        let welcome: Welcome = wire::read(channel.reader())?;
        let link = Self {
            run: SharedRunState::open(Path::new(&welcome.folder))?,
            shared: SharedWorkerState::open(Path::new(&welcome.shared_state))?,
            start_times: StartTimeClock::default(),
            unsent: Mutex::default(),
            has_started_a_test: AtomicBool::new(false),
            meter: OnceLock::new(),
            channel,
            welcome,
        };
        link.send(&Message::Hello(link.start_time()))?;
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
        Path::new(&self.welcome.folder)
    }

    pub fn start_time(&self) -> StartTime {
        self.start_times.now()
    }

    pub fn into_channel(self) -> Channel {
        self.channel
    }

    /// Buffers a message until the next flush, which comes before any more test code runs.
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
        self.shared.count_sent(std::mem::take(&mut unsent.messages));
        unsent.bytes.clear();
        Ok(())
    }

    pub fn send(&self, message: &Message) -> io::Result<()> {
        self.queue(message)?;
        self.flush()
    }

    /// Blocks until the engine lets the worker go on.
    pub fn await_reply(&self) -> io::Result<AfterCollection> {
        Ok(match wire::read(self.channel.reader())? {
            Reply::Fingerprint => AfterCollection::Fingerprint,
            Reply::Serve { reseed } => AfterCollection::Serve { reseed },
            _ => AfterCollection::Work,
        })
    }

    /// Asks the engine to cancel this worker's timeout, and blocks. Returns whether the engine did.
    pub fn cancel_timeout(&self) -> io::Result<bool> {
        self.send(&Message::Debugged)?;
        Ok(wire::read::<Reply>(self.channel.reader())? == Reply::Proceed)
    }

    /// What the running test holds of its resources.
    pub fn held_slots(&self) -> io::Result<HeldSlots> {
        self.send(&Message::AskForSlots)?;
        Ok(match wire::read(self.channel.reader())? {
            Reply::Slots(slots) => slots,
            _ => HeldSlots::new(),
        })
    }

    /// Blocks until the terminal is this worker's. Returns `false` if it never will be.
    pub fn borrow_terminal(&self) -> io::Result<bool> {
        self.send(&Message::Hold(HoldMessage::WantTerminal))?;
        Ok(wire::read::<Reply>(self.channel.reader())? == Reply::Proceed)
    }

    /// Replaces the worker's deadline. A worker that is being terminated keeps its old deadline.
    pub fn set_clock(&self, limit: Option<Duration>, spent: Duration) -> io::Result<()> {
        match self.shared.next_epoch() {
            Some(epoch) => self.send(&Message::Clock { epoch, limit, spent }),
            None => self.flush(),
        }
    }

    /// Records the worker's phase, and sends the queued messages.
    pub fn enter(&self, phase: Phase) -> io::Result<()> {
        self.shared.enter(phase);
        self.flush()
    }

    /// The next test, if the shared memory has the answer. Otherwise the worker must [`Self::ask`].
    pub fn claim_leased(&self) -> Option<Claim> {
        if self.run.is_stopped() || self.is_terminating() {
            Some(Claim::Finish)
        } else {
            self.shared.take().map(Claim::Run)
        }
    }

    /// Asks the engine for a test, and blocks until the reply.
    pub fn ask(&self, need: Need) -> io::Result<Claim> {
        if need == Need::Now {
            self.set_clock(None, Duration::ZERO)?;
        }
        self.send(&Message::Ask(need))?;
        Ok(match wire::read(self.channel.reader())? {
            Reply::Run(assignment) => Claim::Run(assignment),
            Reply::Later => Claim::Later,
            _ => Claim::Finish,
        })
    }

    /// Begins the claimed test, unless the run or this worker has been stopped since the claim.
    pub fn start(&self, limit: Option<Duration>, payload: Payload) -> io::Result<bool> {
        let epoch = if self.run.is_stopped() { None } else { self.shared.next_epoch() };
        let Some(epoch) = epoch else { return Ok(false) };
        self.shared.enter(Phase::Setup);
        if !self.has_started_a_test.swap(true, Ordering::Relaxed) {
            self.queue(&Message::Resident(own_resident_bytes()))?;
        }
        self.queue(&Message::Started { start_time: self.start_time(), at: monotonic(), payload })?;
        self.send(&Message::Clock { epoch, limit, spent: Duration::ZERO })?;
        Ok(true)
    }

    /// Queues a report. A failure counts at once, so that no worker starts a test past `--maxfail`.
    pub fn report(&self, report: PhaseReport, payload: Payload) -> io::Result<()> {
        if report.counts_as_failure && !self.is_terminating() {
            self.run.count_failures(1);
        }
        self.queue(&Message::Reported { report, payload })
    }

    /// Ends one attempt at the current test, and begins the next.
    pub fn restart(&self, after_failure: bool) -> io::Result<()> {
        self.queue_usage()?;
        self.queue(&Message::Restarted { after_failure })
    }

    /// Ends the current test. The queued messages are sent with the start of the next test.
    pub fn finish(&self, seconds: f64) -> io::Result<()> {
        self.shared.enter(Phase::BetweenTests);
        self.queue_usage()?;
        self.queue(&Message::Finished { seconds })
    }

    /// Starts measuring the CPU time and memory of each attempt.
    pub fn measure_usage(&self) -> io::Result<()> {
        self.meter.get_or_init(Mutex::default);
        self.queue_usage()
    }

    fn queue_usage(&self) -> io::Result<()> {
        let Some(meter) = self.meter.get() else { return Ok(()) };
        let (at, usage) = (monotonic(), meter.lock().expect("no holder panics").read());
        self.queue(&Message::Usage { at, usage })
    }

    pub fn stop_run(&self) {
        self.run.stop();
    }

    pub fn is_run_stopped(&self) -> bool {
        self.run.is_stopped()
    }

    pub fn is_terminating(&self) -> bool {
        self.shared.is_terminating()
    }

    pub fn is_interrupted(&self) -> bool {
        self.shared.is_interrupted()
    }
}
