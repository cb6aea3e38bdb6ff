use std::io;
use std::path::PathBuf;
use std::sync::RwLock;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warden_core::fingerprint::{Fingerprint, Obstacle};
use warden_engine::{AfterCollection, Claim, HoldMessage, Link as Inner, Message, Need, Phase};
use warden_process::{Channel, StartTime};
use warden_protocol::timeline::PhaseResult;

use crate::arguments::{self, SuiteArgument, duration};
use crate::heap::HeapWalk;
use crate::interpreter::exit_at_once;

/// The exit code of a worker that can no longer reach the engine (`EX_IOERR`).
const CUT_OFF: i32 = 74;

#[pyclass(frozen)]
pub struct Moment(StartTime);

#[pyclass(frozen)]
pub struct Link {
    /// `None` in the template once it serves, and so in what it forks.
    link: RwLock<Option<Inner>>,
    owner: u32,
}

impl Link {
    pub fn over(channel: Channel) -> Self {
        let link = Inner::new(channel).unwrap_or_else(|_| exit_at_once(CUT_OFF));
        Self { link: RwLock::new(Some(link)), owner: std::process::id() }
    }

    /// A process that has no engine to report to must not run on, so every failure ends it.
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

    /// A plugin may run a test's phases in a fork. That fork has nothing to tell the engine.
    fn inform(&self, act: impl FnOnce(&Inner) -> io::Result<()>) {
        if self.is_owner() {
            self.with(act);
        }
    }

    fn send(&self, message: &Message) {
        self.inform(|link| link.send(message));
    }

    fn queue(&self, message: &Message) {
        self.inform(|link| link.queue(message));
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
        self.owner == std::process::id()
    }

    fn await_reply(&self, py: Python) -> PyResult<Py<PyAny>> {
        match py.detach(|| self.with(Inner::await_reply)) {
            AfterCollection::Work => "work".into_py_any(py),
            AfterCollection::Fingerprint => "fingerprint".into_py_any(py),
            AfterCollection::Serve { reseed } => reseed.into_py_any(py),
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
        self.send(&Message::Collected { suite, payload });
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

    fn claim(&self, py: Python, need: &str) -> PyResult<Py<PyAny>> {
        let needs = [("ahead", Need::Ahead), ("soon", Need::Soon), ("now", Need::Now)];
        let need = arguments::choose(need, &needs)?;
        let leased = self.get(Inner::claim_leased);
        match leased.unwrap_or_else(|| py.detach(|| self.with(|link| link.ask(need)))) {
            Claim::Run(t) => (t.position, t.attempts, t.quarantined).into_py_any(py),
            Claim::Later => "later".into_py_any(py),
            Claim::Finish => "finish".into_py_any(py),
        }
    }

    fn start(&self, limit: Option<f64>, payload: Vec<u8>) -> bool {
        self.with(|link| link.start(limit.map(duration), payload))
    }

    #[pyo3(signature = (limit, spent = 0.0))]
    fn set_clock(&self, limit: Option<f64>, spent: f64) {
        self.inform(|link| link.set_clock(limit.map(duration), duration(spent)));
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

    fn enter(&self, phase: &str) -> PyResult<()> {
        let phase = Phase::named(phase).ok_or_else(|| PyValueError::new_err(phase.to_owned()))?;
        self.inform(|link| link.enter(phase));
        Ok(())
    }

    fn note(&self, payload: Vec<u8>) {
        self.queue(&Message::Note(payload));
    }

    fn flush(&self) {
        self.inform(Inner::flush);
    }

    fn fixture_start(&self, set_up: String) {
        self.send(&Message::FixtureStart { set_up });
    }

    fn fixture_cost(&self, definition: String, seconds: f64) {
        self.send(&Message::FixtureCost { definition, seconds });
    }

    fn finished(&self, outcome: &str, seconds: f64) -> PyResult<()> {
        let finished = Message::Finished { outcome: arguments::outcome(outcome)?, seconds };
        self.with(|link| {
            link.leave_test();
            link.lap()?;
            link.queue(&finished)
        });
        Ok(())
    }

    fn record(&self) {
        self.with(Inner::record);
    }

    fn reported(&self, phase: usize, outcome: String, seconds: f64) {
        self.queue(&Message::Reported { phase, result: PhaseResult { outcome, seconds } });
    }

    fn again(&self) {
        self.inform(Inner::lap);
        self.queue(&Message::Again);
    }

    fn now(&self) -> Moment {
        Moment(self.get(Inner::birth))
    }

    fn donate(&self, since: &Moment) {
        self.send(&Message::Donate(since.0..self.now().0));
    }

    fn excuse_timeout(&self) -> bool {
        self.with(Inner::excuse_timeout)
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

    fn count_failure(&self) {
        self.get(Inner::count_failure);
    }

    fn stop_run(&self) {
        self.get(Inner::stop_run);
    }

    fn condemned(&self) -> bool {
        self.is_owner() && self.get(Inner::condemned)
    }

    fn interrupted(&self) -> bool {
        self.get(Inner::interrupted)
    }
}
