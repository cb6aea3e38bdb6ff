//! The relay's session with one held worker and its debugpy.
//!
//! 1. The relay sends the worker `"listen"`, and the worker answers with debugpy's port.
//! 2. The relay attaches to debugpy and sends the worker `"attached"`. The worker then stops.
//! 3. The worker sends `"done"` when it runs again.
//! 4. The relay disconnects from debugpy, and then closes the worker's connection.

use std::collections::{BTreeSet, HashMap};
use std::net::{Shutdown, TcpStream};
use std::ops::ControlFlow;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};
use warden_host::write_line;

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
    fn send(&self, message: &str) {
        let _ = write_line(&self.stream, &message);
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
    /// Waiting for debugpy's port, and then for its `initialized` event.
    Connecting,
    /// The breakpoints are sent, and debugpy has not yet answered `attach`.
    Configuring,
    Running,
    Stopped,
    /// Waiting for debugpy to close its connection.
    Detaching,
}

/// The session with the one held worker that the editor currently sees.
pub struct WorkerSession {
    pub held: HeldWorker,
    pub stage: Stage,
    pub debugpy: Option<Connection>,
    /// The editor's unanswered requests, by the sequence numbers that debugpy knows them by.
    pending_requests: HashMap<u64, Value>,
    /// The threads that the editor has been told about.
    threads: BTreeSet<u64>,
}

impl WorkerSession {
    pub fn start(held: HeldWorker) -> Self {
        tracing::debug!(worker = held.hello.worker, "starting a debug session");
        held.send("listen");
        Self {
            held,
            stage: Stage::Connecting,
            debugpy: None,
            pending_requests: HashMap::new(),
            threads: BTreeSet::new(),
        }
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Stopped)
    }

    /// When the hold expires. `None` while the worker runs tests, which have their own deadlines.
    pub fn deadline(&self) -> Option<Instant> {
        let runs_tests = self.held.hello.from_start && self.stage == Stage::Running;
        (!runs_tests).then_some(self.held.deadline)
    }

    pub fn attach(&mut self, mut debugpy: Connection, port: u16, editor: &Editor) {
        let mut arguments = editor.attach_arguments();
        arguments["connect"] = json!({"host": "127.0.0.1", "port": port});
        debugpy.request("initialize", &editor.initialize_arguments);
        debugpy.request("attach", &arguments);
        self.debugpy = Some(debugpy);
    }

    /// Forwards one of the editor's requests to debugpy.
    pub fn forward_request(&mut self, request: Value) {
        if let Some(debugpy) = &mut self.debugpy {
            let seq = debugpy.send(request.clone());
            self.pending_requests.insert(seq, request);
        }
    }

    /// Handles a message from debugpy. Breaks if debugpy has refused the session or ended it.
    pub fn handle_message(&mut self, mut message: Value, editor: &mut Editor) -> ControlFlow<()> {
        let Some(debugpy) = &mut self.debugpy else { return ControlFlow::Continue(()) };
        if let Some(seq) = message["request_seq"].as_u64()
            && let Some(request) = self.pending_requests.remove(&seq)
        {
            message["request_seq"] = request["seq"].clone();
            editor.forward(message);
            return ControlFlow::Continue(());
        }
        let name = message["event"].as_str().or(message["command"].as_str());
        match (name.unwrap_or_default(), self.stage) {
            ("terminated", _) => return ControlFlow::Break(()),
            ("attach", _) if message["success"] != true => {
                editor.print(&format!("warden: debugpy refused to attach: {}", message["message"]));
                return ControlFlow::Break(());
            }
            ("initialized", Stage::Connecting) => {
                for request in editor.breakpoints.values() {
                    debugpy.send(request.clone());
                }
                debugpy.request("setExceptionBreakpoints", &json!({"filters": []}));
                debugpy.request("configurationDone", &json!({}));
                self.stage = Stage::Configuring;
            }
            ("attach", Stage::Configuring) => {
                self.stage = Stage::Running;
                editor.print(&format!("warden: {}", self.held.hello.title));
                self.held.send("attached");
            }
            ("stopped" | "continued", Stage::Running | Stage::Stopped) => {
                self.stage = if name == Some("stopped") { Stage::Stopped } else { Stage::Running };
                editor.forward(message);
            }
            ("thread", _) if self.stage != Stage::Detaching => {
                self.threads.extend(message["body"]["threadId"].as_u64());
                editor.forward(message);
            }
            ("output", _) if message["body"]["category"] != "telemetry" => editor.forward(message),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Asks debugpy to let the worker run on. debugpy then closes its connection.
    pub fn detach(&mut self, editor: Option<&mut Editor>) {
        if let (Some(editor), Stage::Stopped) = (editor, self.stage) {
            let body = json!({"threadId": self.threads.first(), "allThreadsContinued": true});
            editor.connection.event("continued", &body);
        }
        self.stage = Stage::Detaching;
        if let Some(debugpy) = &mut self.debugpy {
            debugpy.request("disconnect", &json!({"terminateDebuggee": false}));
        }
    }

    /// Fails the editor's pending requests, and tells it that the worker's threads are gone.
    pub fn report_end(&self, editor: &mut Editor) {
        for request in self.pending_requests.values() {
            editor.connection.respond(request, Err(RequestError::TestResumed));
        }
        for thread in &self.threads {
            editor.connection.event("thread", &json!({"reason": "exited", "threadId": thread}));
        }
    }
}
