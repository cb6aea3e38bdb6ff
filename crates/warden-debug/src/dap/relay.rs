//! The relay's event loop. It decides which held worker the editor sees, and when holds expire.

use std::collections::{HashMap, VecDeque};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tracing::debug;
use warden_engine::{Command, HoldCommand, Remote};

use super::RelaySettings;
use super::breakpoints::{NO_WORKER, NOT_TRACED};
use super::debugpy::{self, DebugpyEndpoint};
use super::editor::Editor;
use super::framing::{Connection, RequestError};
use super::worker_session::{HeldWorker, Stage, WorkerHello, WorkerSession};

/// How long debugpy has to answer a `disconnect`.
const DEBUGPY_TIMEOUT: Duration = Duration::from_secs(3);

/// Identifies a connection, so that late messages from an earlier connection can be ignored.
pub type ConnectionId = u64;

/// What the reading threads send to the loop, each paired with a [`ConnectionId`].
///
/// A message of `None` means that the connection has closed.
pub enum Input {
    /// An editor has connected, and sent this `initialize` request.
    EditorConnected(TcpStream, Value),
    FromEditor(Option<Value>),
    WorkerConnected(TcpStream, WorkerHello),
    FromWorker(Option<Value>),
    /// The debugpy in the worker with this number has connected.
    DebugpyConnected(usize, Connection),
    FromDebugpy(usize, Option<Value>),
    Close,
}

/// The state of the relay, owned by the relay's thread.
pub struct RelayLoop {
    settings: RelaySettings,
    engine: Remote,
    endpoint: DebugpyEndpoint,
    /// Each worker's connected debugpy, unless the current session has it.
    idle_debugpys: HashMap<usize, Connection>,
    editor: Option<Editor>,
    session: Option<WorkerSession>,
    /// Held workers that wait for the current session to end.
    queue: VecDeque<HeldWorker>,
}

impl RelayLoop {
    pub fn new(settings: RelaySettings, engine: Remote, endpoint: DebugpyEndpoint) -> Self {
        Self {
            settings,
            engine,
            endpoint,
            idle_debugpys: HashMap::new(),
            editor: None,
            session: None,
            queue: VecDeque::new(),
        }
    }

    pub fn run(mut self, inputs: &Receiver<(ConnectionId, Input)>) {
        loop {
            match inputs.recv_timeout(self.time_to_next_deadline()) {
                Ok((_, Input::Close)) | Err(RecvTimeoutError::Disconnected) => break,
                Ok((id, input)) => self.handle_input(id, input),
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.expire_holds();
            if self.session.is_none() && self.editor.as_ref().is_some_and(|e| e.is_configured) {
                let start = |held| WorkerSession::start(held, &self.endpoint);
                self.session = self.queue.pop_front().map(start);
            }
        }
        if let Some(editor) = &mut self.editor {
            editor.connection.event("terminated", &json!({}));
        }
    }

    fn time_to_next_deadline(&self) -> Duration {
        let session = self.session.as_ref().and_then(WorkerSession::deadline);
        let next = self.queue.iter().map(|held| held.deadline).chain(session).min();
        next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))
    }

    fn handle_input(&mut self, id: ConnectionId, input: Input) {
        let is_editor = self.editor.as_ref().is_some_and(|editor| editor.id == id);
        let is_session = self.session.as_ref().is_some_and(|session| session.held.id == id);
        let session_worker = self.session.as_ref().map(|session| session.held.hello.worker);
        match input {
            Input::EditorConnected(stream, request) if self.editor.is_some() => {
                debug!("refusing a second editor");
                Connection::new(stream).respond(&request, Err(RequestError::AlreadyAttached));
            }
            Input::EditorConnected(stream, request) => {
                debug!("an editor connected");
                self.editor = Some(Editor::initialize(id, Connection::new(stream), &request));
            }
            Input::FromEditor(Some(request)) if is_editor => self.handle_request(request),
            Input::FromEditor(None) if is_editor => self.disconnect_editor(),
            Input::WorkerConnected(stream, hello) => {
                debug!(worker = hello.worker, "a held worker waits for the editor");
                let deadline = Instant::now() + self.settings.hold;
                self.queue.push_back(HeldWorker { id, hello, stream, deadline });
            }
            Input::FromWorker(Some(message)) if is_session && message == "ready" => self.attach(),
            // The worker has sent "done", or has disconnected.
            Input::FromWorker(_) if is_session => self.detach(),
            Input::FromWorker(_) => self.queue.retain(|held| held.id != id),
            Input::DebugpyConnected(worker, mut connection) => {
                debugpy::unblock(&mut connection);
                self.idle_debugpys.insert(worker, connection);
            }
            Input::FromDebugpy(worker, Some(message)) if session_worker == Some(worker) => {
                self.handle_debugpy_message(message);
            }
            Input::FromDebugpy(worker, None) => {
                if session_worker == Some(worker) {
                    self.end_session();
                }
                self.idle_debugpys.remove(&worker);
            }
            _ => {}
        }
    }

    /// Restarts the timeout of every hold. Called on activity, which shows that a user is present.
    fn renew_holds(&mut self) {
        let deadline = Instant::now() + self.settings.hold;
        for held in &mut self.queue {
            held.deadline = deadline;
        }
        if let Some(session) = &mut self.session
            && session.stage != Stage::Detaching
        {
            session.held.deadline = deadline;
        }
    }

    fn handle_request(&mut self, request: Value) {
        self.renew_holds();
        let Some(editor) = &mut self.editor else { return };
        if request["type"] != "request" {
            return;
        }
        match request["command"].as_str().unwrap_or_default() {
            "launch" => editor.connection.respond(&request, Err(RequestError::LaunchUnsupported)),
            "attach" => {
                editor.attach_request = Some(request);
                editor.connection.event("initialized", &json!({}));
            }
            "setBreakpoints" | "setFunctionBreakpoints" => {
                let set = editor.breakpoints.replace(request);
                let reason = match &mut self.session {
                    _ if !self.settings.from_start => NOT_TRACED,
                    Some(session) if session.takes_breakpoints() => {
                        return session.forward_breakpoints(set);
                    }
                    // The next session sends all breakpoints, and reports debugpy's answers.
                    _ => NO_WORKER,
                };
                editor.answer_breakpoints(&set.request, &set.unverified(reason));
            }
            "setExceptionBreakpoints" => editor.connection.respond(&request, Ok(json!({}))),
            "configurationDone" => editor.finish_configuration(&request),
            command @ ("disconnect" | "terminate") => {
                editor.connection.respond(&request, Ok(json!({})));
                // Not forwarded, because debugpy would end the worker with exit code 0.
                if command == "terminate" || request["arguments"]["terminateDebuggee"] == true {
                    debug!("the editor asked to end the run");
                    let reason = "the debugger ended the run".to_owned();
                    self.engine.command(Command::Abort { reason });
                    self.queue.clear();
                }
                editor.connection.event("terminated", &json!({}));
                self.disconnect_editor();
            }
            command => match self.session.as_mut().filter(|session| session.is_attached()) {
                Some(session) => session.forward_request(request),
                None if command == "threads" => {
                    editor.connection.respond(&request, Ok(json!({"threads": []})));
                }
                None => editor.connection.respond(&request, Err(RequestError::NoTestHeld)),
            },
        }
    }

    /// Attaches the current session to its worker's debugpy.
    fn attach(&mut self) {
        let (Some(session), Some(editor)) = (&mut self.session, &mut self.editor) else { return };
        if let Some(debugpy) = self.idle_debugpys.remove(&session.held.hello.worker) {
            session.attach(debugpy, editor);
        } else {
            editor.print("warden: the worker's debugpy has disconnected");
            self.end_session();
        }
    }

    fn handle_debugpy_message(&mut self, message: Value) {
        let Some(session) = &mut self.session else { return };
        if session.is_ended_by(&message) {
            return self.end_session();
        }
        let Some(editor) = &mut self.editor else { return };
        let was_stopped = session.stage == Stage::Stopped;
        if session.handle_message(message, editor).is_break() {
            return self.detach();
        }
        let stopped = session.stage == Stage::Stopped;
        if stopped != was_stopped {
            let worker = session.held.hello.worker;
            self.engine.command(Command::Hold(HoldCommand::Editor { worker, stopped }));
            self.renew_holds();
        }
    }

    fn disconnect_editor(&mut self) {
        debug!("the editor disconnected");
        self.editor = None;
        self.detach();
    }

    /// Starts to end the current session. It ends when debugpy answers, or after a timeout.
    fn detach(&mut self) {
        let Some(session) = &mut self.session else { return };
        if session.stage == Stage::Detaching {
            return;
        }
        session.detach(self.editor.as_mut());
        session.held.deadline = Instant::now() + DEBUGPY_TIMEOUT;
        if session.debugpy.is_none() {
            self.end_session();
        }
    }

    fn end_session(&mut self) {
        let Some(mut session) = self.session.take() else { return };
        if let Some(editor) = &mut self.editor {
            session.report_end(editor);
        }
        let worker = session.held.hello.worker;
        debug!(worker, "the debug session ended");
        self.idle_debugpys.extend(session.debugpy.take().map(|debugpy| (worker, debugpy)));
        // Sent before dropping the session releases the worker, so that these commands cannot
        // apply to the worker's next hold.
        self.engine.command(Command::Hold(HoldCommand::Editor { worker, stopped: false }));
        self.engine.command(Command::Hold(HoldCommand::Expire { worker }));
    }

    fn expire_holds(&mut self) {
        let now = Instant::now();
        self.queue.retain(|held| held.deadline > now);
        let Some(session) = &self.session else { return };
        if session.deadline().is_none_or(|deadline| deadline > now) {
            return;
        }
        debug!(worker = session.held.hello.worker, stage = ?session.stage, "the hold expired");
        if session.stage == Stage::Detaching {
            return self.end_session();
        }
        if let Some(editor) = &mut self.editor {
            editor.print("warden: the hold has expired");
        }
        self.detach();
    }
}
