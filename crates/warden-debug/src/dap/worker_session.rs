//! One held worker's turn with the editor.
//!
//! The worker is told `"listen"`, and answers with debugpy's port. It is told `"attached"`, stops,
//! and says `"done"` when it runs again. Its connection is closed once debugpy has been let go of.

use std::collections::{BTreeSet, HashMap};
use std::net::{Shutdown, TcpStream};
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};
use warden_host::write_line;

use super::editor::Editor;
use super::framing::Connection;

#[derive(Deserialize)]
pub struct WorkerHello {
    pub worker: usize,
    pub title: String,
    /// It has yet to run its tests, and stays attached while it does.
    pub from_start: bool,
}

pub struct HeldWorker {
    pub connection: u64,
    pub arrival: WorkerHello,
    pub stream: TcpStream,
    pub expires: Instant,
}

impl HeldWorker {
    /// If the worker is gone, the end of its connection says so.
    pub fn tell(&self, word: &str) {
        let _ = write_line(&self.stream, &word);
    }
}

impl Drop for HeldWorker {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Connecting,
    Configuring,
    Running,
    Stopped,
    Leaving,
}

pub struct WorkerSession {
    pub waiter: HeldWorker,
    pub stage: Stage,
    pub debugpy: Option<Connection>,
    /// The editor's requests, by the numbers under which they were passed on.
    asked: HashMap<u64, Value>,
    threads: BTreeSet<u64>,
}

impl WorkerSession {
    pub fn begin(waiter: HeldWorker) -> Self {
        waiter.tell("listen");
        let (asked, threads) = Default::default();
        Self { waiter, stage: Stage::Connecting, debugpy: None, asked, threads }
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Stopped)
    }

    /// Running tests are not held, and have deadlines of their own.
    pub fn expires(&self) -> Option<Instant> {
        let runs_tests = self.waiter.arrival.from_start && self.stage == Stage::Running;
        (!runs_tests).then_some(self.waiter.expires)
    }

    pub fn attach(&mut self, mut debugpy: Connection, port: u16, editor: &Editor) {
        let mut arguments = editor.attach_arguments();
        arguments["connect"] = json!({"host": "127.0.0.1", "port": port});
        debugpy.request("initialize", &editor.initialize);
        debugpy.request("attach", &arguments);
        self.debugpy = Some(debugpy);
    }

    pub fn ask(&mut self, request: Value) {
        if let Some(debugpy) = &mut self.debugpy {
            self.asked.insert(debugpy.send(request.clone()), request);
        }
    }

    /// Returns `false` if debugpy has refused the session, or ended it.
    pub fn hear(&mut self, mut message: Value, editor: &mut Editor) -> bool {
        let Some(debugpy) = &mut self.debugpy else { return true };
        if let Some(request) = message["request_seq"].as_u64().and_then(|n| self.asked.remove(&n)) {
            message["request_seq"] = request["seq"].clone();
            editor.pass_on(message);
            return true;
        }
        let name = message["event"].as_str().or(message["command"].as_str());
        match (name.unwrap_or_default(), self.stage) {
            ("terminated", _) => return false,
            ("attach", _) if message["success"] != true => {
                editor.say(&format!("warden: debugpy refused to attach: {}", message["message"]));
                return false;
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
                editor.say(&format!("warden: {}", self.waiter.arrival.title));
                self.waiter.tell("attached");
            }
            ("stopped" | "continued", Stage::Running | Stage::Stopped) => {
                self.stage = if name == Some("stopped") { Stage::Stopped } else { Stage::Running };
                editor.pass_on(message);
            }
            ("thread", _) if self.stage != Stage::Leaving => {
                self.threads.extend(message["body"]["threadId"].as_u64());
                editor.pass_on(message);
            }
            ("output", _) if message["body"]["category"] != "telemetry" => editor.pass_on(message),
            _ => {}
        }
        true
    }

    /// Lets the worker run on. debugpy then closes the connection.
    pub fn leave(&mut self, editor: Option<&mut Editor>) {
        if let (Some(editor), Stage::Stopped) = (editor, self.stage) {
            let body = json!({"threadId": self.threads.first(), "allThreadsContinued": true});
            editor.peer.event("continued", &body);
        }
        self.stage = Stage::Leaving;
        if let Some(debugpy) = &mut self.debugpy {
            debugpy.request("disconnect", &json!({"terminateDebuggee": false}));
        }
    }

    pub fn end(&self, editor: &mut Editor) {
        for request in self.asked.values() {
            editor.peer.answer(request, Err("The test has gone on."));
        }
        for thread in &self.threads {
            editor.peer.event("thread", &json!({"reason": "exited", "threadId": thread}));
        }
    }
}
