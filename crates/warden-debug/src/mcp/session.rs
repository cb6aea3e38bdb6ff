//! One run of pytest under an agent's control.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};
use warden_host::{LoopbackClient, LoopbackServer, SupervisedChild, write_line};
use warden_process::{Exit, Program, Spawner};

/// Of pytest's output, this much of the end is kept.
const KEPT_OUTPUT: usize = 64 << 10;
/// For fixtures to be torn down after an abort.
const ABORT_TIME: Duration = Duration::from_secs(10);
/// Longer than the worker lets an expression run.
const ANSWER_TIME: Duration = Duration::from_secs(30);
const NOT_STOPPED: &str = "The test is not stopped. Call wait.";

/// Knows how pytest is started here.
pub trait Launcher: Send + Sync + 'static {
    fn root_keeper(&self) -> Program;
    /// The error is for the agent to read.
    fn pytest(&self, test: &str, args: &[String], snapshots: &Path) -> Result<Program, String>;
}

#[derive(Default)]
struct State {
    /// The stopped worker, and its snapshot.
    stop: Option<(TcpStream, Value)>,
    answer: Option<Value>,
    output: VecDeque<u8>,
    exit: Option<Exit>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn until(&self, limit: Duration, done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.lock(), limit, |state| !done(state));
        waited.expect("no holder panics").0
    }
}

impl State {
    fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.iter().copied().collect::<Vec<_>>()).into_owned()
    }
}

/// Dropping it ends every process of the run.
pub struct Session {
    shared: Arc<Shared>,
    snapshots: PathBuf,
    /// Held from a question to its answer.
    asking: Mutex<()>,
    child: SupervisedChild,
    _door: LoopbackServer,
    _nursery: Spawner,
}

impl Session {
    /// `wishes` is the worker's to read.
    pub fn start(
        launcher: &dyn Launcher,
        test: &str,
        args: &[String],
        mut wishes: Value,
    ) -> Result<Self, String> {
        let failed = |error: io::Error| format!("Cannot start pytest: {error}");
        let spawner = Spawner::spawn(&launcher.root_keeper()).map_err(failed)?;
        let folder = tempfile::Builder::new().prefix("pytest-warden-").tempdir().map_err(failed)?;
        let mut program = launcher.pytest(test, args, folder.path())?;
        let snapshots = folder.keep();
        spawner.remove_at_end(&snapshots).map_err(failed)?;

        let shared = Arc::<Shared>::default();
        let (stops, outputs, exits) = (shared.clone(), shared.clone(), shared.clone());
        let door =
            LoopbackServer::open(move |client| follow_stop(client, &stops)).map_err(failed)?;
        wishes["key"] = door.key().into();
        program.env.push(("PYTEST_WARDEN_AGENT".into(), wishes.to_string().into()));
        let keep = move |bytes: &[u8]| {
            let output = &mut outputs.lock().output;
            output.extend(bytes);
            output.drain(..output.len().saturating_sub(KEPT_OUTPUT));
        };
        let exited = move |exit| exits.change(|state| state.exit = Some(exit));
        let started = spawner.start(Some(&program));
        let child = started
            .and_then(|started| SupervisedChild::monitor(started, keep, exited))
            .map_err(failed)?;
        Ok(Self {
            shared,
            snapshots,
            asking: Mutex::new(()),
            child,
            _door: door,
            _nursery: spawner,
        })
    }

    pub fn wait(&self, limit: Duration) -> Value {
        let state = self.shared.until(limit, |state| state.stop.is_some() || state.exit.is_some());
        match (&state.exit, &state.stop) {
            (Some(exit), _) => json!({
                "state": "finished",
                "exit_code": if let Exit::Code(code) = exit { Some(code) } else { None },
                "report": state.output(),
                "snapshot": self.first_snapshot(),
            }),
            (None, Some((_, snapshot))) => json!({"state": "stopped", "snapshot": snapshot}),
            (None, None) => json!({"state": "running"}),
        }
    }

    /// A crash, or a hang that holds the GIL, cannot stop to be looked at. This is all it leaves.
    fn first_snapshot(&self) -> Option<Value> {
        let read = |entry: fs::DirEntry| serde_json::from_slice(&fs::read(entry.path()).ok()?).ok();
        let snapshots = fs::read_dir(&self.snapshots).ok()?.flatten().filter_map(read);
        snapshots.min_by_key(|snapshot: &Value| snapshot["taken_at"].to_string())
    }

    pub fn ask(&self, question: &Value) -> Result<Value, String> {
        let _asking = self.asking.lock().expect("no holder panics");
        let mut state = self.shared.lock();
        state.answer = None;
        let worker = state.stop.as_ref().ok_or(NOT_STOPPED)?;
        write_line(&worker.0, question).map_err(|_| NOT_STOPPED)?;
        drop(state);
        let mut state = self.shared.until(ANSWER_TIME, |s| s.answer.is_some() || s.stop.is_none());
        let answer =
            state.answer.take().ok_or("The worker did not answer. Call wait, or abort.")?;
        answer["error"].as_str().map(str::to_owned).map_or(Ok(answer), Err)
    }

    /// `how` is `resume`, or a kind of step.
    pub fn go_on(&self, how: &str) -> Result<(), String> {
        let _asking = self.asking.lock().expect("no holder panics");
        let (worker, _) = self.shared.lock().stop.take().ok_or(NOT_STOPPED)?;
        write_line(&worker, &json!({"do": how})).map_err(|_| NOT_STOPPED.to_owned())
    }

    pub fn output(&self) -> Value {
        let captured = self.ask(&json!({"do": "output"})).ok();
        json!({"pytest": self.shared.lock().output(), "captured": captured})
    }

    pub fn abort(&self) -> Value {
        self.child.interrupt();
        if !self.child.exits_within(ABORT_TIME) {
            self.child.kill();
        }
        drop(self.shared.until(ABORT_TIME, |state| state.exit.is_some()));
        self.wait(Duration::ZERO)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // On Windows no keeper does this.
        let _ = fs::remove_dir_all(&self.snapshots);
    }
}

/// A worker connects for each stop, and hangs up if the hold expires.
fn follow_stop(mut client: LoopbackClient, shared: &Shared) {
    let (Some(snapshot), Ok(writer)) = (client.read(), client.stream().try_clone()) else { return };
    let peer = writer.peer_addr().ok();
    shared.change(|state| state.stop = Some((writer, snapshot)));
    while let Some(answer) = client.read() {
        shared.change(|state| state.answer = Some(answer));
    }
    // The next stop may have come already.
    let is_over =
        |(stream, _): &mut (TcpStream, _)| stream.peer_addr().ok().is_none_or(|p| Some(p) == peer);
    shared.change(|state| drop(state.stop.take_if(is_over)));
    let _ = client.stream().shutdown(Shutdown::Both);
}
