//! The editor's and a worker's sessions, driven by hand over pairs of sockets.

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Instant;

use serde_json::{Value, json};

use super::debugpy::DebugpyEndpoint;
use super::editor::Editor;
use super::framing::{Connection, messages};
use super::worker_session::{HeldWorker, Stage, WorkerHello, WorkerSession};

/// The sequence number of `attach`, which follows `initialize`.
const ATTACH: u64 = 2;

fn socket_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (listener.accept().unwrap().0, client)
}

/// A relay's two sessions, and the far ends of their sockets.
struct Fixture {
    editor: Editor,
    session: WorkerSession,
    editor_socket: TcpStream,
    debugpy_socket: TcpStream,
    worker_socket: TcpStream,
}

/// Everything that the relay sent.
struct Sent {
    /// Without the response to `initialize`.
    editor: Vec<Value>,
    debugpy: Vec<Value>,
    worker: String,
}

impl Fixture {
    fn new() -> Self {
        let (stream, editor_socket) = socket_pair();
        let editor = Editor::initialize(0, Connection::new(stream), &json!({"seq": 1}));
        let (stream, worker_socket) = socket_pair();
        let hello = WorkerHello { worker: 0, title: "test_a failed".into(), from_start: true };
        let held = HeldWorker { id: 1, hello, stream, deadline: Instant::now() };
        let mut session =
            WorkerSession::start(held, &DebugpyEndpoint { port: 0, token: String::new() });
        let (stream, debugpy_socket) = socket_pair();
        session.attach(Connection::new(stream), &editor);
        Self { editor, session, editor_socket, debugpy_socket, worker_socket }
    }

    fn receive(&mut self, message: Value) {
        assert!(self.session.handle_message(message, &mut self.editor).is_continue());
    }

    fn answer(&mut self, seq: u64, body: &Value) {
        self.receive(json!({"request_seq": seq, "success": true, "body": body}));
    }

    fn finish_attaching(&mut self) {
        self.answer(ATTACH, &json!({}));
        self.answer(ATTACH + 1, &json!({}));
    }

    fn close(mut self) -> Sent {
        drop((self.editor, self.session));
        let mut worker = String::new();
        self.worker_socket.read_to_string(&mut worker).unwrap();
        Sent {
            editor: messages(self.editor_socket).skip(1).collect(),
            debugpy: messages(self.debugpy_socket).collect(),
            worker,
        }
    }
}

fn breakpoint_request(line: u32) -> Value {
    let arguments = json!({"source": {"path": "a.py"}, "breakpoints": [{"line": line}]});
    json!({"seq": 70, "command": "setBreakpoints", "arguments": arguments})
}

#[test]
fn debugpy_gets_the_latest_breakpoints_before_the_worker_goes_on() {
    let mut relay = Fixture::new();
    relay.editor.breakpoints.replace(breakpoint_request(1));
    relay.editor.breakpoints.replace(breakpoint_request(2));
    relay.answer(ATTACH, &json!({}));
    assert_eq!(relay.session.stage, Stage::Configuring);
    relay.answer(ATTACH + 2, &json!({}));
    let sent = relay.close();
    let commands: Vec<_> = sent.debugpy.iter().map(|message| &message["command"]).collect();
    assert_eq!(commands, ["initialize", "attach", "setBreakpoints", "configurationDone"]);
    assert_eq!(sent.debugpy[2]["arguments"]["breakpoints"][0]["line"], 2);
    assert_eq!(sent.worker.lines().last(), Some("\"attached\""));
}

#[test]
fn debugpy_gets_no_breakpoints_when_tests_are_not_traced() {
    let mut relay = Fixture::new();
    relay.session.held.hello.from_start = false;
    relay.editor.breakpoints.replace(breakpoint_request(1));
    relay.finish_attaching();
    assert!(relay.close().debugpy.iter().all(|message| message["command"] != "setBreakpoints"));
}

#[test]
fn what_debugpy_says_about_a_breakpoint_reaches_the_editor_under_the_editors_id() {
    let mut relay = Fixture::new();
    relay.editor.breakpoints.replace(breakpoint_request(5));
    relay.answer(ATTACH, &json!({}));
    let status = |id, verified| json!({"id": id, "verified": verified, "line": 4});
    relay.answer(ATTACH + 1, &json!({"breakpoints": [status(8, false)]}));
    relay.receive(json!({"event": "breakpoint", "body": {"breakpoint": status(8, true)}}));
    let sent = relay.close().editor;
    let updates: Vec<_> = sent.iter().map(|event| &event["body"]["breakpoint"]).collect();
    assert_eq!(updates, [&status(1, false), &status(1, true)]);
}

#[test]
fn breakpoints_that_debugpy_refuses_or_never_answers_are_unverified() {
    let mut relay = Fixture::new();
    for line in [1, 2] {
        relay
            .session
            .forward_breakpoints(relay.editor.breakpoints.replace(breakpoint_request(line)));
    }
    relay.receive(json!({"request_seq": ATTACH + 1, "success": false, "message": "No."}));
    relay.session.report_end(&mut relay.editor);
    let sent = relay.close().editor;
    let refused = json!([{"id": 1, "verified": false, "message": "No.", "line": 1}]);
    assert_eq!(sent[0]["body"]["breakpoints"], refused);
    assert_eq!(sent[1]["body"]["breakpoints"][0]["verified"], false);
}

#[test]
fn only_known_attach_arguments_reach_debugpy() {
    let mut relay = Fixture::new();
    let arguments = json!({"justMyCode": false, "redirectOutput": true, "subProcess": true});
    relay.editor.attach_request = Some(json!({"arguments": arguments}));
    assert_eq!(relay.editor.attach_arguments(), json!({"justMyCode": false, "subProcess": false}));
}

#[test]
fn a_response_carries_the_editors_sequence_number_and_no_assertion_variables() {
    let mut relay = Fixture::new();
    // The third message to debugpy, after `initialize` and `attach`.
    relay.session.forward_request(json!({"seq": 70, "command": "variables"}));
    let variables = json!([{"name": "@py_assert1"}, {"name": "answer"}]);
    relay.receive(json!({"request_seq": 3, "body": {"variables": variables}}));
    let response = &relay.close().editor[0];
    assert_eq!(response["request_seq"], 70);
    assert_eq!(response["body"]["variables"], json!([{"name": "answer"}]));
}

#[test]
fn the_end_of_a_session_fails_pending_requests_and_ends_its_threads() {
    let mut relay = Fixture::new();
    relay.receive(json!({"event": "thread", "body": {"threadId": "of the last session"}}));
    relay.answer(ATTACH, &json!({}));
    relay.receive(json!({"event": "thread", "body": {"threadId": 9}}));
    relay.session.forward_request(json!({"seq": 70, "command": "evaluate"}));
    relay.session.report_end(&mut relay.editor);
    let sent = relay.close().editor;
    assert_eq!(sent[1]["request_seq"], 70);
    assert_eq!(sent[1]["success"], false);
    assert_eq!(sent[2]["body"], json!({"reason": "exited", "threadId": 9}));
}

#[test]
fn a_hold_expires_while_stopped_but_not_while_tests_run() {
    let mut relay = Fixture::new();
    relay.finish_attaching();
    assert_eq!((relay.session.stage, relay.session.deadline()), (Stage::Running, None));
    relay.receive(json!({"event": "stopped"}));
    assert!(relay.session.deadline().is_some());
}

#[test]
fn a_refused_attach_ends_the_session() {
    let mut relay = Fixture::new();
    let refusal = json!({"request_seq": ATTACH, "success": false});
    assert!(relay.session.handle_message(refusal, &mut relay.editor).is_break());
}
