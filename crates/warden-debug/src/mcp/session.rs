//! One run of pytest under an agent's control.

use std::collections::VecDeque;
use std::fs;
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tracing::debug;
use warden_host::{LoopbackClient, LoopbackServer, PrivateFolder, SupervisedChild, write_line};
use warden_process::{Exit, Program, Spawner};

use super::error::{InvalidArguments, ToolError};

/// How much of the end of pytest's output is kept.
const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// How long fixtures have to tear down after an abort.
const ABORT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for the worker's response. Longer than the worker lets an expression run.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Builds the commands of a run. The Python side implements this, because it knows the interpreter.
pub trait Launcher: Send + Sync + 'static {
    fn root_keeper(&self) -> Program;

    /// `pytest-warden`, without arguments.
    fn command(&self) -> Program;

    /// The command that runs `test`, and writes snapshots into the folder `snapshots`.
    fn pytest(
        &self,
        test: &str,
        args: &[String],
        snapshots: &Path,
    ) -> Result<Program, InvalidArguments>;
}

/// A worker that has stopped and waits for requests.
struct StoppedWorker {
    stream: TcpStream,
    snapshot: Value,
}

/// What is known about the run so far.
#[derive(Default)]
struct State {
    stopped: Option<StoppedWorker>,
    /// The worker's response to the latest request.
    response: Option<Value>,
    output: VecDeque<u8>,
    exit: Option<Exit>,
}

impl State {
    fn append_output(&mut self, bytes: &[u8]) {
        self.output.extend(bytes);
        let excess = self.output.len().saturating_sub(MAX_OUTPUT_BYTES);
        self.output.drain(..excess);
    }

    fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.iter().copied().collect::<Vec<_>>()).into_owned()
    }
}

/// The [`State`], shared between tool calls and the threads that read from the run.
#[derive(Default)]
struct SharedState {
    state: Mutex<State>,
    changed: Condvar,
}

impl SharedState {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn wait_until(&self, timeout: Duration, done: fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, |state| !done(state));
        waited.expect("no holder panics").0
    }
}

/// A pytest run that an agent has started. Dropping the session kills every process of the run.
pub struct Session {
    shared: Arc<SharedState>,
    /// Held from a request until its response, because responses do not name their request.
    request_lock: Mutex<()>,
    child: SupervisedChild,
    _server: LoopbackServer,
    _spawner: Spawner,
    snapshots: PrivateFolder,
}

impl Session {
    /// Starts pytest. `worker_settings`, such as the breakpoints, are passed on to the worker.
    pub fn start(
        launcher: &dyn Launcher,
        test: &str,
        args: &[String],
        mut worker_settings: Value,
    ) -> Result<Self, ToolError> {
        debug!(test, "starting pytest for the agent");
        let spawner = Spawner::spawn(&launcher.root_keeper())?;
        let snapshots = PrivateFolder::new()?;
        let mut program = launcher.pytest(test, args, snapshots.path())?;
        spawner.remove_at_end(snapshots.path());

        let shared = Arc::<SharedState>::default();
        let server = LoopbackServer::open({
            let shared = Arc::clone(&shared);
            move |client| read_stopped_worker(client, &shared)
        })?;
        worker_settings["key"] = server.key().into();
        program.env.push(("PYTEST_WARDEN_AGENT".into(), worker_settings.to_string().into()));
        let on_output = {
            let shared = Arc::clone(&shared);
            move |bytes: &[u8]| shared.lock().append_output(bytes)
        };
        let on_exit = {
            let shared = Arc::clone(&shared);
            move |exit| {
                debug!(%exit, "the agent's run ended");
                shared.update(|state| state.exit = Some(exit));
            }
        };
        let child = SupervisedChild::monitor(spawner.start(Some(&program))?, on_output, on_exit)?;
        Ok(Self {
            shared,
            request_lock: Mutex::new(()),
            child,
            _server: server,
            _spawner: spawner,
            snapshots,
        })
    }

    /// Waits up to `timeout` for the run to stop or finish, and returns its state for the agent.
    pub fn wait(&self, timeout: Duration) -> Value {
        let state = self.shared.wait_until(timeout, |s| s.stopped.is_some() || s.exit.is_some());
        match (&state.exit, &state.stopped) {
            (Some(exit), _) => json!({
                "state": "finished",
                "exit_code": if let Exit::Code(code) = exit { Some(code) } else { None },
                "report": state.output(),
                "snapshot": earliest_snapshot(self.snapshots.path()),
            }),
            (None, Some(worker)) => json!({"state": "stopped", "snapshot": worker.snapshot}),
            (None, None) => json!({"state": "running"}),
        }
    }

    /// Sends a request to the stopped worker, and waits for its response.
    pub fn request(&self, request: &Value) -> Result<Value, ToolError> {
        let _guard = self.request_lock.lock().expect("no holder panics");
        {
            let mut state = self.shared.lock();
            state.response = None;
            let worker = state.stopped.as_ref().ok_or(ToolError::NotStopped)?;
            write_line(&worker.stream, request).map_err(|_| ToolError::NotStopped)?;
        }
        let is_settled = |state: &State| state.response.is_some() || state.stopped.is_none();
        let response = self.shared.wait_until(RESPONSE_TIMEOUT, is_settled).response.take();
        let response = response.ok_or(ToolError::NoResponse)?;
        match response["error"].as_str() {
            Some(message) => Err(ToolError::Worker(message.to_owned())),
            None => Ok(response),
        }
    }

    /// Lets the stopped worker run. `command` is `"resume"`, or the direction of a step.
    pub fn resume(&self, command: impl Serialize) -> Result<(), ToolError> {
        let _guard = self.request_lock.lock().expect("no holder panics");
        let worker = self.shared.lock().stopped.take().ok_or(ToolError::NotStopped)?;
        write_line(&worker.stream, &json!({"do": command})).map_err(|_| ToolError::NotStopped)
    }

    /// pytest's output, and the captured output of the test if it is stopped.
    pub fn output(&self) -> Value {
        let captured = self.request(&json!({"do": "output"})).ok();
        json!({"pytest": self.shared.lock().output(), "captured": captured})
    }

    /// Interrupts the run, kills it if it does not exit in time, and returns its final state.
    pub fn abort(&self) -> Value {
        self.child.interrupt();
        if !self.child.exits_within(ABORT_TIMEOUT) {
            debug!("killing the agent's run, which did not exit after an interrupt");
            self.child.kill();
        }
        drop(self.shared.wait_until(ABORT_TIMEOUT, |state| state.exit.is_some()));
        self.wait(Duration::ZERO)
    }
}

/// The first snapshot that the run wrote to `folder`.
///
/// A worker that crashes, or hangs while it holds the GIL, cannot stop for the agent. A snapshot
/// file is then the only evidence.
fn earliest_snapshot(folder: &Path) -> Option<Value> {
    let read = |entry: fs::DirEntry| serde_json::from_slice(&fs::read(entry.path()).ok()?).ok();
    let snapshots = fs::read_dir(folder).ok()?.flatten().filter_map(read);
    snapshots.min_by_key(|snapshot: &Value| snapshot["taken_at"].to_string())
}

/// Reads one stop: the snapshot, and then responses until the worker disconnects.
///
/// The worker opens a new connection for each stop, and closes it if the hold expires.
fn read_stopped_worker(mut client: LoopbackClient, shared: &SharedState) {
    let Some(snapshot) = client.read() else { return };
    let Ok(stream) = client.stream().try_clone() else { return };
    let address = stream.peer_addr().ok();
    debug!("the agent's test stopped");
    shared.update(|state| state.stopped = Some(StoppedWorker { stream, snapshot }));
    while let Some(response) = client.read() {
        shared.update(|state| state.response = Some(response));
    }
    shared.update(|state| {
        // The worker may already have connected for its next stop, which must be kept.
        let current = state.stopped.as_ref().and_then(|worker| worker.stream.peer_addr().ok());
        if current.is_none() || current == address {
            state.stopped = None;
        }
    });
    let _ = client.stream().shutdown(Shutdown::Both);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_long_output_is_kept() {
        let mut state = State::default();
        state.append_output(&vec![b'.'; MAX_OUTPUT_BYTES]);
        state.append_output(b"1 failed");
        assert_eq!(state.output().len(), MAX_OUTPUT_BYTES);
        assert!(state.output().ends_with("1 failed"));
    }

    #[test]
    fn the_earliest_readable_snapshot_is_chosen() {
        let folder = PrivateFolder::new().unwrap();
        assert_eq!(earliest_snapshot(folder.path()), None);
        fs::write(folder.path().join("a"), r#"{"taken_at": "10:00:02"}"#).unwrap();
        fs::write(folder.path().join("b"), r#"{"taken_at": "10:00:01"}"#).unwrap();
        fs::write(folder.path().join("c"), r#"{"taken_at": "09:"#).unwrap();
        assert_eq!(earliest_snapshot(folder.path()), Some(json!({"taken_at": "10:00:01"})));
    }
}
