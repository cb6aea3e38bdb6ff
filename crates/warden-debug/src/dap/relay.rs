//! The relay's thread: whose turn it is, and when each hold expires.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, TcpStream};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use warden_engine::{Command, HoldCommand, Remote};

use super::RelaySettings;
use super::editor::Editor;
use super::framing::{self, Connection};
use super::worker_session::{HeldWorker, Stage, WorkerHello, WorkerSession};

/// For debugpy to close its connection after a `disconnect`.
const LEAVE_TIME: Duration = Duration::from_secs(3);

/// Each comes with the number of its connection. `None` is that connection's end.
pub enum Input {
    Editor(TcpStream, Value),
    FromEditor(Option<Value>),
    Worker(TcpStream, WorkerHello),
    FromWorker(Option<Value>),
    /// Numbered as its worker's connection is.
    FromDebugpy(Option<Value>),
    Close,
}

pub struct State {
    settings: RelaySettings,
    engine: Remote,
    inputs: Sender<(u64, Input)>,
    editor: Option<Editor>,
    turn: Option<WorkerSession>,
    waiters: VecDeque<HeldWorker>,
}

impl State {
    pub fn new(settings: RelaySettings, engine: Remote, inputs: Sender<(u64, Input)>) -> Self {
        Self { settings, engine, inputs, editor: None, turn: None, waiters: VecDeque::new() }
    }

    pub fn run(mut self, inputs: &Receiver<(u64, Input)>) {
        loop {
            let turn = self.turn.as_ref().and_then(WorkerSession::expires);
            let next = self.waiters.iter().map(|waiter| waiter.expires).chain(turn).min();
            let left =
                next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            match inputs.recv_timeout(left) {
                Ok((_, Input::Close)) | Err(RecvTimeoutError::Disconnected) => break,
                Ok((connection, input)) => self.hear(connection, input),
                Err(RecvTimeoutError::Timeout) => {}
            }
            self.expire();
            if self.turn.is_none() && self.editor.as_ref().is_some_and(|e| e.is_configured) {
                self.turn = self.waiters.pop_front().map(WorkerSession::begin);
            }
        }
        if let Some(editor) = &mut self.editor {
            editor.peer.event("terminated", &json!({}));
        }
    }

    fn hear(&mut self, connection: u64, input: Input) {
        let is_editor = self.editor.as_ref().is_some_and(|e| e.connection == connection);
        let is_turn = self.turn.as_ref().is_some_and(|t| t.waiter.connection == connection);
        match input {
            Input::Editor(stream, request) if self.editor.is_some() => {
                Connection::new(stream).answer(&request, Err("Another debugger is attached."));
            }
            Input::Editor(stream, request) => {
                self.editor = Some(Editor::greet(connection, Connection::new(stream), &request));
            }
            Input::FromEditor(Some(request)) if is_editor => self.serve(request),
            Input::FromEditor(None) if is_editor => self.lose_editor(),
            Input::Worker(stream, arrival) => {
                let expires = Instant::now() + self.settings.hold;
                self.waiters.push_back(HeldWorker { connection, arrival, stream, expires });
            }
            Input::FromWorker(word) if is_turn => match word.and_then(|word| word.as_u64()) {
                Some(port) => self.connect(port as u16),
                None => self.leave(),
            },
            Input::FromWorker(_) => self.waiters.retain(|waiter| waiter.connection != connection),
            Input::FromDebugpy(Some(message)) if is_turn => self.hear_debugpy(message),
            Input::FromDebugpy(None) if is_turn => self.end_turn(),
            _ => {}
        }
    }

    /// Whatever the editor asks shows that someone is at work, and so renews every hold.
    fn renew(&mut self) {
        let turn = self.turn.as_mut().filter(|turn| turn.stage != Stage::Leaving);
        for waiter in self.waiters.iter_mut().chain(turn.map(|turn| &mut turn.waiter)) {
            waiter.expires = Instant::now() + self.settings.hold;
        }
    }

    fn serve(&mut self, request: Value) {
        self.renew();
        let Some(editor) = &mut self.editor else { return };
        let turn = self.turn.as_mut();
        match request["command"].as_str().unwrap_or_default() {
            _ if request["type"] != "request" => {}
            "launch" => editor.peer.answer(&request, Err("pytest is running: use \"attach\".")),
            "attach" => {
                editor.attach = Some(request);
                editor.peer.event("initialized", &json!({}));
            }
            "setBreakpoints" | "setFunctionBreakpoints" => {
                editor.set_breakpoints(&request, self.settings.from_start);
                let ready = |turn: &&mut WorkerSession| turn.stage != Stage::Connecting;
                let turn = turn.filter(ready).filter(|_| self.settings.from_start);
                turn.and_then(|turn| turn.debugpy.as_mut()).map(|debugpy| debugpy.send(request));
            }
            "setExceptionBreakpoints" => editor.peer.answer(&request, Ok(json!({}))),
            "configurationDone" => {
                editor.peer.answer(&request, Ok(json!({})));
                if !std::mem::replace(&mut editor.is_configured, true) {
                    editor
                        .attach
                        .as_ref()
                        .inspect(|attach| editor.peer.answer(attach, Ok(json!({}))));
                }
            }
            command @ ("disconnect" | "terminate") => {
                editor.peer.answer(&request, Ok(json!({})));
                // debugpy would end the worker, and with exit code 0.
                if command == "terminate" || request["arguments"]["terminateDebuggee"] == true {
                    let reason = "the debugger ended the run".to_owned();
                    self.engine.command(Command::Abort { reason });
                    self.waiters.clear();
                }
                editor.peer.event("terminated", &json!({}));
                self.lose_editor();
            }
            command => match turn.filter(|turn| turn.is_attached()) {
                Some(turn) => turn.ask(request),
                None if command == "threads" => {
                    editor.peer.answer(&request, Ok(json!({"threads": []})));
                }
                None => editor.peer.answer(&request, Err("No test is held.")),
            },
        }
    }

    fn connect(&mut self, port: u16) {
        let (Some(turn), Some(editor)) = (&mut self.turn, &self.editor) else { return };
        let (connection, inputs) = (turn.waiter.connection, self.inputs.clone());
        let connected = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).and_then(|stream| {
            stream.set_nodelay(true)?;
            stream.set_write_timeout(Some(LEAVE_TIME))?;
            let messages = framing::messages(stream.try_clone()?).map(Some).chain([None]);
            let pass = move |message| drop(inputs.send((connection, Input::FromDebugpy(message))));
            thread::Builder::new().spawn(|| messages.for_each(pass)).map(|_| stream)
        });
        match connected {
            Ok(stream) => turn.attach(Connection::new(stream), port, editor),
            Err(_) => self.end_turn(),
        }
    }

    fn hear_debugpy(&mut self, message: Value) {
        let (Some(turn), Some(editor)) = (&mut self.turn, &mut self.editor) else { return };
        let was_stopped = turn.stage == Stage::Stopped;
        if !turn.hear(message, editor) {
            return self.leave();
        }
        let (worker, stopped) = (turn.waiter.arrival.worker, turn.stage == Stage::Stopped);
        if stopped != was_stopped {
            self.engine.command(Command::Hold(HoldCommand::Editor { worker, stopped }));
            self.renew();
        }
    }

    fn lose_editor(&mut self) {
        self.editor = None;
        self.leave();
    }

    fn leave(&mut self) {
        let Some(turn) = self.turn.as_mut().filter(|t| t.stage != Stage::Leaving) else { return };
        turn.leave(self.editor.as_mut());
        turn.waiter.expires = Instant::now() + LEAVE_TIME;
        if turn.debugpy.is_none() {
            self.end_turn();
        }
    }

    fn end_turn(&mut self) {
        let Some(turn) = self.turn.take() else { return };
        if let Some(editor) = &mut self.editor {
            turn.end(editor);
        }
        // Before its connection closes, so that these cannot reach the worker's next hold.
        let worker = turn.waiter.arrival.worker;
        self.engine.command(Command::Hold(HoldCommand::Editor { worker, stopped: false }));
        self.engine.command(Command::Hold(HoldCommand::Expire { worker }));
    }

    fn expire(&mut self) {
        let now = Instant::now();
        self.waiters.retain(|waiter| waiter.expires > now);
        let due = |turn: &&WorkerSession| turn.expires().is_some_and(|at| at <= now);
        match self.turn.as_ref().filter(due).map(|turn| turn.stage) {
            Some(Stage::Leaving) => self.end_turn(),
            Some(_) => {
                if let Some(editor) = &mut self.editor {
                    editor.say("warden: the hold has expired");
                }
                self.leave();
            }
            None => {}
        }
    }
}
