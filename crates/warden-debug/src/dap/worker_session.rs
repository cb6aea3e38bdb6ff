//! The relay's session with one held worker and its debugpy.
//!
//! 1. The relay sends the worker the endpoint for debugpy. The worker connects its debugpy, unless
//!    an earlier hold has done so, and answers `"ready"`.
//! 2. The relay attaches to debugpy and sends the worker `"attached"`. The worker then stops.
//! 3. The worker sends `"done"` when it runs again.
//! 4. The relay detaches from debugpy, and then closes the worker's connection.

use std::collections::{BTreeSet, HashMap};
use std::net::{Shutdown, TcpStream};
use std::ops::ControlFlow;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warden_host::write_line;

use super::breakpoints::{BreakpointSet, NO_WORKER};
use super::debugpy::DebugpyEndpoint;
use super::editor::Editor;
use super::framing::{Connection, RequestError};
use super::relay::ConnectionId;

/// The first message that a held worker sends to the relay.
#[derive(Deserialize)]
pub struct WorkerHello {
    pub worker: usize,
    /// Why the worker is held, for the editor's console.
    pub title: String,
    /// The worker has not run its tests yet, and stays attached while it runs them.
    pub from_start: bool,
}

/// A worker that waits for the debugger. Dropping the value disconnects and so releases the worker.
pub struct HeldWorker {
    pub id: ConnectionId,
    pub hello: WorkerHello,
    pub stream: TcpStream,
    pub deadline: Instant,
}

impl HeldWorker {
    /// Ignores errors: if the worker is gone, the reading thread reports the disconnection.
    fn send(&self, message: &impl Serialize) {
        let _ = write_line(&self.stream, message);
    }
}

impl Drop for HeldWorker {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// How far a [`WorkerSession`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Waiting for the worker, and then for debugpy's answer to `attach`.
    Connecting,
    /// The breakpoints are sent, and debugpy has not yet answered `configurationDone`.
    Configuring,
    Running,
    Stopped,
    /// Waiting for debugpy's answer to `disconnect`.
    Detaching,
}

/// A request that debugpy has not answered yet.
enum Pending {
    /// The relay's own request, whose answer ends this stage.
    EndOf(Stage),
    FromEditor(Value),
    /// Breakpoints for which the editor awaits an answer.
    NewBreakpoints(BreakpointSet),
    /// Breakpoints that the editor set before this session, and has had an answer for.
    EarlierBreakpoints(BreakpointSet),
}

/// The session with the one held worker that the editor currently sees.
pub struct WorkerSession {
    pub held: HeldWorker,
    pub stage: Stage,
    pub debugpy: Option<Connection>,
    /// By the sequence numbers that debugpy knows the requests by.
    pending: HashMap<u64, Pending>,
    /// The editor's id for each of debugpy's breakpoint ids.
    breakpoint_ids: HashMap<u64, u64>,
    /// The threads that the editor has been told about.
    threads: BTreeSet<u64>,
}

impl WorkerSession {
    pub fn start(held: HeldWorker, endpoint: &DebugpyEndpoint) -> Self {
        tracing::debug!(worker = held.hello.worker, "starting a debug session");
        held.send(&endpoint.for_worker(held.hello.worker));
        Self {
            held,
            stage: Stage::Connecting,
            debugpy: None,
            pending: HashMap::new(),
            breakpoint_ids: HashMap::new(),
            threads: BTreeSet::new(),
        }
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Stopped)
    }

    pub fn takes_breakpoints(&self) -> bool {
        self.is_attached() || self.stage == Stage::Configuring
    }

    /// When the hold expires. `None` while the worker runs tests, which have their own deadlines.
    pub fn deadline(&self) -> Option<Instant> {
        let runs_tests = self.held.hello.from_start && self.stage == Stage::Running;
        (!runs_tests).then_some(self.held.deadline)
    }

    pub fn attach(&mut self, mut debugpy: Connection, editor: &Editor) {
        debugpy.request("initialize", &editor.initialize_arguments);
        self.debugpy = Some(debugpy);
        self.begin(Stage::Connecting, "attach", &editor.attach_arguments());
    }

    /// Enters `stage`, which lasts until debugpy has answered this request.
    fn begin(&mut self, stage: Stage, command: &str, arguments: &Value) {
        self.stage = stage;
        if let Some(debugpy) = &mut self.debugpy {
            self.pending.insert(debugpy.request(command, arguments), Pending::EndOf(stage));
        }
    }

    fn send(&mut self, request: Value, pending: Pending) {
        if let Some(debugpy) = &mut self.debugpy {
            self.pending.insert(debugpy.send(request), pending);
        }
    }

    /// Forwards one of the editor's requests to debugpy.
    pub fn forward_request(&mut self, request: Value) {
        let mut forwarded = request.clone();
        // All threads stop and continue together, as with debugpy's own adapter.
        if matches!(request["command"].as_str(), Some("pause" | "continue")) {
            forwarded["arguments"] = json!({"threadId": "*"});
        }
        self.send(forwarded, Pending::FromEditor(request));
    }

    pub fn forward_breakpoints(&mut self, set: BreakpointSet) {
        self.send(set.request.clone(), Pending::NewBreakpoints(set));
    }

    /// Whether `message` is debugpy's answer to [`Self::detach`].
    pub fn is_ended_by(&self, message: &Value) -> bool {
        let pending = message["request_seq"].as_u64().and_then(|seq| self.pending.get(&seq));
        matches!(pending, Some(Pending::EndOf(Stage::Detaching)))
    }

    /// Handles a message from debugpy. Breaks if debugpy has refused the session or ended it.
    pub fn handle_message(&mut self, mut message: Value, editor: &mut Editor) -> ControlFlow<()> {
        let Some(seq) = message["request_seq"].as_u64() else {
            return self.handle_event(message, editor);
        };
        match self.pending.remove(&seq) {
            Some(Pending::EndOf(stage)) if stage == self.stage => {
                return self.end_stage(&message, editor);
            }
            Some(Pending::FromEditor(request)) => {
                message["request_seq"] = request["seq"].clone();
                editor.forward(message);
            }
            Some(Pending::NewBreakpoints(set)) => {
                editor.answer_breakpoints(&set.request, &self.statuses(&set, &message));
            }
            Some(Pending::EarlierBreakpoints(set)) => {
                for status in self.statuses(&set, &message) {
                    editor.update_breakpoint(&status);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn end_stage(&mut self, response: &Value, editor: &mut Editor) -> ControlFlow<()> {
        if response["success"] != true {
            editor.print(&format!("warden: debugpy refused to attach: {}", response["message"]));
            return ControlFlow::Break(());
        }
        if self.stage == Stage::Connecting {
            // Otherwise the tests are not traced, and no breakpoint could be hit.
            if self.held.hello.from_start {
                for set in editor.breakpoints.sets() {
                    self.send(set.request.clone(), Pending::EarlierBreakpoints(set.clone()));
                }
            }
            self.begin(Stage::Configuring, "configurationDone", &json!({}));
        } else if self.stage == Stage::Configuring {
            self.stage = Stage::Running;
            editor.print(&format!("warden: {}", self.held.hello.title));
            self.held.send(&"attached");
        }
        ControlFlow::Continue(())
    }

    /// What debugpy has said about each breakpoint of `set`, under the editor's ids.
    fn statuses(&mut self, set: &BreakpointSet, response: &Value) -> Vec<Value> {
        let refusal = response["message"].as_str().unwrap_or("debugpy refused the breakpoint");
        let mut statuses = set.unverified(refusal);
        let answers = response["body"]["breakpoints"].as_array().into_iter().flatten();
        for ((status, id), answer) in statuses.iter_mut().zip(set.ids.clone()).zip(answers) {
            if let Some(own_id) = answer["id"].as_u64() {
                self.breakpoint_ids.insert(own_id, id);
                status.clone_from(answer);
                status["id"] = id.into();
            }
        }
        statuses
    }

    fn handle_event(&mut self, mut event: Value, editor: &mut Editor) -> ControlFlow<()> {
        match (event["event"].as_str().unwrap_or_default(), self.stage) {
            ("terminated", _) => return ControlFlow::Break(()),
            ("output", _) => editor.forward(event),
            // Before the answer to `attach`, an event is left from the connection's last session.
            (_, Stage::Connecting | Stage::Detaching) => {}
            (name @ ("stopped" | "continued"), Stage::Running | Stage::Stopped) => {
                self.stage = if name == "stopped" { Stage::Stopped } else { Stage::Running };
                editor.forward(event);
            }
            ("thread", _) => {
                self.threads.extend(event["body"]["threadId"].as_u64());
                editor.forward(event);
            }
            // debugpy checks a template's breakpoints only when the template is loaded.
            ("breakpoint", _) => {
                if let Some(status) = event.pointer_mut("/body/breakpoint")
                    && let Some(own_id) = status["id"].as_u64()
                    && let Some(&id) = self.breakpoint_ids.get(&own_id)
                {
                    status["id"] = id.into();
                    editor.update_breakpoint(status);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Asks debugpy to let the worker run on. debugpy keeps its connection open.
    pub fn detach(&mut self, editor: Option<&mut Editor>) {
        match editor {
            Some(editor) if self.stage == Stage::Stopped => {
                let body = json!({"threadId": self.threads.first(), "allThreadsContinued": true});
                editor.connection.event("continued", &body);
            }
            Some(_) => {}
            // The editor is gone, and the next editor must not get its answers.
            None => self.pending.clear(),
        }
        self.begin(Stage::Detaching, "disconnect", &json!({"terminateDebuggee": false}));
    }

    /// Answers the editor's pending requests, and tells it that the worker's threads are gone.
    pub fn report_end(&self, editor: &mut Editor) {
        for pending in self.pending.values() {
            match pending {
                Pending::FromEditor(request) => {
                    editor.connection.respond(request, Err(RequestError::TestResumed));
                }
                Pending::NewBreakpoints(set) => {
                    editor.answer_breakpoints(&set.request, &set.unverified(NO_WORKER));
                }
                Pending::EndOf(_) | Pending::EarlierBreakpoints(_) => {}
            }
        }
        for thread in &self.threads {
            editor.connection.event("thread", &json!({"reason": "exited", "threadId": thread}));
        }
    }
}
