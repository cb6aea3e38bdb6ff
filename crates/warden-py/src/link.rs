//! A worker's handle on its connection to the engine.

use std::io;
use std::path::PathBuf;
use std::sync::RwLock;

use pyo3::prelude::*;
use warden_core::fingerprint::{Fingerprint, Obstacle};
use warden_engine::wire::{HoldMessage, Message, Need};
use warden_engine::{AfterCollection, Claim, Link as Inner};
use warden_process::{Channel, StartTime};
use warden_protocol::Payload;
use warden_protocol::outcome::{Phase, PhaseReport};

use crate::arguments::{self, SuiteArgument, duration};
use crate::heap::HeapWalk;
use crate::interpreter::exit_at_once;

/// The exit code of a worker that can no longer reach the engine (`EX_IOERR`).
const CUT_OFF: i32 = 74;

/// A point in time that can be compared with the start of a process.
#[pyclass(frozen)]
pub struct Moment(StartTime);

/// One test that a worker is to run.
#[pyclass(frozen, get_all)]
pub struct Assignment {
    position: Option<u32>,
    attempts: u16,
    quarantined: bool,
}

/// The answer to a claim: a test, `later` or `finish`.
#[derive(IntoPyObject)]
enum ClaimValue {
    Run(Assignment),
    NoTest(&'static str),
}

/// What to do after collecting: `work`, `fingerprint`, or the generators to reseed as the template.
#[derive(IntoPyObject)]
enum ReplyValue {
    Word(&'static str),
    Reseed(Vec<usize>),
}

/// A worker's connection to the engine.
#[pyclass(frozen)]
pub struct Link {
    /// `None` once the worker serves as the template, and so in the template's forks too.
    link: RwLock<Option<Inner>>,
    owner_pid: u32,
}

impl Link {
    pub fn over(channel: Channel) -> Self {
        let link = Inner::new(channel).unwrap_or_else(|_| exit_at_once(CUT_OFF));
        Self { link: RwLock::new(Some(link)), owner_pid: std::process::id() }
    }

    /// Calls `act` on the link. A failure ends the process, because no result could be reported.
    fn with<T>(&self, act: impl FnOnce(&Inner) -> io::Result<T>) -> T {
        if !self.is_owner() {
            exit_at_once(0);
        }
        let link = self.link.read().expect("no holder panics");
        link.as_ref().and_then(|link| act(link).ok()).unwrap_or_else(|| exit_at_once(CUT_OFF))
    }

    fn get<T>(&self, act: impl FnOnce(&Inner) -> T) -> T {
        self.with(|link| Ok(act(link)))
    }

    /// Like [`Self::with`], but does nothing in a fork. A plugin may run a test's phases in a fork,
    /// which must not write to the worker's channel.
    fn with_if_owner(&self, act: impl FnOnce(&Inner) -> io::Result<()>) {
        if self.is_owner() {
            self.with(act);
        }
    }

    fn send(&self, message: &Message) {
        self.with_if_owner(|link| link.send(message));
    }

    fn queue(&self, message: &Message) {
        self.with_if_owner(|link| link.queue(message));
    }
}

#[pymethods]
impl Link {
    #[new]
    fn new(address: &str) -> PyResult<Self> {
        Ok(Self::over(Channel::open(address)?))
    }

    #[getter]
    fn number(&self) -> usize {
        self.get(Inner::number)
    }

    #[getter]
    fn name(&self) -> String {
        format!("gw{}", self.get(Inner::name))
    }

    #[getter]
    fn may_be_fingerprinted(&self) -> bool {
        self.get(Inner::may_be_fingerprinted)
    }

    #[getter]
    fn folder(&self) -> PathBuf {
        self.get(|link| link.folder().to_owned())
    }

    fn is_owner(&self) -> bool {
        self.owner_pid == std::process::id()
    }

    fn await_reply(&self, py: Python) -> ReplyValue {
        match py.detach(|| self.with(Inner::await_reply)) {
            AfterCollection::Work => ReplyValue::Word("work"),
            AfterCollection::Fingerprint => ReplyValue::Word("fingerprint"),
            AfterCollection::Serve { reseed } => ReplyValue::Reseed(reseed),
        }
    }

    fn collecting(&self, items: usize, units: usize) {
        self.send(&Message::Collecting { items, units });
    }

    fn fingerprint(
        &self,
        obstacle: Option<(String, bool)>,
        mut walk: PyRefMut<HeapWalk>,
        generators: Vec<u64>,
    ) {
        let obstacle = obstacle.map(|(text, in_project)| Obstacle { text, in_project });
        let owners = walk.take_owners();
        self.send(&Message::Fingerprint(Fingerprint { obstacle, owners, generators }));
    }

    fn collected(&self, suite: Option<SuiteArgument>, payload: Vec<u8>) -> PyResult<()> {
        let suite = suite.map(TryInto::try_into).transpose()?;
        self.send(&Message::Collected { suite, payload: Payload(payload) });
        Ok(())
    }

    #[cfg(unix)]
    fn serve_as_template(&self, py: Python) -> Self {
        let link = self.link.write().expect("no holder panics").take();
        let channel = link.unwrap_or_else(|| exit_at_once(CUT_OFF)).into_channel();
        crate::interpreter::before_fork(py);
        let channel = warden_process::serve_as_template(channel);
        crate::interpreter::after_fork_in_child(py);
        Self::over(channel)
    }

    fn claim(&self, py: Python, need: &str) -> PyResult<ClaimValue> {
        let needs = [("ahead", Need::Ahead), ("soon", Need::Soon), ("now", Need::Now)];
        let need = arguments::choose(need, &needs)?;
        let leased = self.get(Inner::claim_leased);
        Ok(match leased.unwrap_or_else(|| py.detach(|| self.with(|link| link.ask(need)))) {
            Claim::Run(warden_engine::Assignment { position, attempts, quarantined }) => {
                ClaimValue::Run(Assignment { position, attempts, quarantined })
            }
            Claim::Later => ClaimValue::NoTest("later"),
            Claim::Finish => ClaimValue::NoTest("finish"),
        })
    }

    fn start(&self, limit: Option<f64>, payload: Vec<u8>) -> bool {
        self.with(|link| link.start(limit.map(duration), Payload(payload)))
    }

    #[pyo3(signature = (limit, spent = 0.0))]
    fn set_clock(&self, limit: Option<f64>, spent: f64) {
        self.with_if_owner(|link| link.set_clock(limit.map(duration), duration(spent)));
    }

    fn stop_clock(&self, limit: Option<f64>, for_debugger: bool) {
        self.send(&Message::Hold(HoldMessage::StopClock {
            limit: limit.map(duration),
            for_debugger,
        }));
    }

    fn start_clock(&self) {
        self.send(&Message::Hold(HoldMessage::StartClock));
    }

    fn borrow_terminal(&self, py: Python) -> bool {
        py.detach(|| self.with(Inner::borrow_terminal))
    }

    fn return_terminal(&self, quit: bool) {
        self.send(&Message::Hold(HoldMessage::ReturnTerminal { quit }));
    }

    fn enter(&self, phase: Phase) {
        self.with_if_owner(|link| link.enter(phase));
    }

    fn forward(&self, payload: Vec<u8>) {
        self.queue(&Message::Forward(Payload(payload)));
    }

    fn flush(&self) {
        self.with_if_owner(Inner::flush);
    }

    fn fixture_start(&self, set_up: String) {
        self.send(&Message::FixtureStart { set_up });
    }

    fn fixture_cost(&self, definition: String, seconds: f64) {
        self.send(&Message::FixtureCost { definition, seconds });
    }

    fn report(&self, report: &PhaseReport, payload: Vec<u8>) {
        self.with_if_owner(|link| link.report(*report, Payload(payload)));
    }

    fn restart(&self, after_failure: bool) {
        self.with_if_owner(|link| link.restart(after_failure));
    }

    fn finish(&self, seconds: f64) {
        self.with(|link| link.finish(seconds));
    }

    fn fault(&self, text: &Bound<pyo3::types::PyString>) {
        self.send(&Message::Fault(text.to_string_lossy().into_owned()));
    }

    fn session_finished(&self, exit_code: i32) {
        self.send(&Message::SessionFinished { exit_code });
    }

    fn measure_usage(&self) {
        self.with(Inner::measure_usage);
    }

    fn now(&self) -> Moment {
        Moment(self.get(Inner::start_time))
    }

    fn share_processes(&self, since: &Moment) {
        self.send(&Message::ShareProcesses(since.0..self.now().0));
    }

    fn held_slots(&self) -> Vec<(String, Vec<usize>)> {
        self.with(Inner::held_slots)
    }

    fn cancel_timeout(&self) -> bool {
        self.with(Inner::cancel_timeout)
    }

    fn answered(&self) {
        self.send(&Message::Answered);
    }

    fn drained(&self, wait: bool) {
        self.send(&Message::Drained { wait });
    }

    fn has_reporters(&self) {
        self.send(&Message::HasReporters);
    }

    fn is_run_stopped(&self) -> bool {
        self.get(Inner::is_run_stopped)
    }

    fn done(&self) {
        self.send(&Message::Done);
    }

    fn stop_run(&self) {
        self.get(Inner::stop_run);
    }

    fn is_terminating(&self) -> bool {
        self.is_owner() && self.get(Inner::is_terminating)
    }

    fn is_interrupted(&self) -> bool {
        self.get(Inner::is_interrupted)
    }
}
