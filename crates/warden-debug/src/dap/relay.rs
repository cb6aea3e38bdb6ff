//! The relay's event loop. It decides which held worker the editor sees, and when holds expire.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tracing::debug;
use warden_engine::{Command, HoldCommand, Remote};

use super::RelaySettings;
use super::editor::Editor;
use super::framing::{self, Connection, RequestError};
use super::worker_session::{HeldWorker, Stage, WorkerHello, WorkerSession};

/// How long debugpy has to close its connection after a `disconnect`. Also limits writes to it.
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
    /// Carries the id of the worker that this debugpy runs in.
    FromDebugpy(Option<Value>),
    Close,
}

/// The state of the relay, owned by the relay's thread.
pub struct RelayLoop {
    settings: RelaySettings,
    engine: Remote,
    inputs: Sender<(ConnectionId, Input)>,
    editor: Option<Editor>,
    session: Option<WorkerSession>,
    /// Held workers that wait for the current session to end.
    queue: VecDeque<HeldWorker>,
}

impl RelayLoop {
    pub fn new(
        settings: RelaySettings,
        engine: Remote,
        inputs: Sender<(ConnectionId, Input)>,
    ) -> Self {
        Self { settings, engine, inputs, editor: None, session: None, queue: VecDeque::new() }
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
                self.session = self.queue.pop_front().map(WorkerSession::start);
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
            Input::FromWorker(message) if is_session => match message.and_then(|m| m.as_u64()) {
                Some(port) => self.attach(port as u16),
                // The worker has sent "done", or has disconnected.
                None => self.detach(),
            },
            Input::FromWorker(_) => self.queue.retain(|held| held.id != id),
            Input::FromDebugpy(Some(message)) if is_session => self.handle_debugpy_message(message),
            Input::FromDebugpy(None) if is_session => self.end_session(),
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
                editor.set_breakpoints(&request, self.settings.from_start);
                // A session that is still connecting gets all breakpoints once it is initialized.
                if self.settings.from_start
                    && let Some(session) = &mut self.session
                    && session.stage != Stage::Connecting
                    && let Some(debugpy) = &mut session.debugpy
                {
                    debugpy.send(request);
                }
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

    /// Attaches the current session to the debugpy that listens on `port`.
    fn attach(&mut self, port: u16) {
        let (Some(session), Some(editor)) = (&mut self.session, &self.editor) else { return };
        match connect_to_debugpy(port, session.held.id, self.inputs.clone()) {
            Ok(debugpy) => session.attach(debugpy, port, editor),
            Err(error) => {
                debug!(%error, "cannot connect to debugpy");
                self.end_session();
            }
        }
    }

    fn handle_debugpy_message(&mut self, message: Value) {
        let (Some(session), Some(editor)) = (&mut self.session, &mut self.editor) else { return };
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

    /// Starts to end the current session. It ends when debugpy disconnects, or after a timeout.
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
        let Some(session) = self.session.take() else { return };
        if let Some(editor) = &mut self.editor {
            session.report_end(editor);
        }
        let worker = session.held.hello.worker;
        debug!(worker, "the debug session ended");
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

/// Connects to a worker's debugpy, and starts a thread that sends its messages to the loop.
fn connect_to_debugpy(
    port: u16,
    id: ConnectionId,
    inputs: Sender<(ConnectionId, Input)>,
) -> io::Result<Connection> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(DEBUGPY_TIMEOUT))?;
    let reader = stream.try_clone()?;
    thread::Builder::new().spawn(move || {
        for message in framing::messages(reader) {
            let _ = inputs.send((id, Input::FromDebugpy(Some(message))));
        }
        let _ = inputs.send((id, Input::FromDebugpy(None)));
    })?;
    Ok(Connection::new(stream))
}
