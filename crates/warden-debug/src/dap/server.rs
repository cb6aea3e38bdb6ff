//! The relay's ports for the editor and for held workers, and their reading threads.

use std::io;
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;
use warden_engine::Remote;
use warden_host::{Access, Listener, LoopbackClient, LoopbackServer};

use super::debugpy;
use super::framing::{self, RequestError};
use super::relay::{ConnectionId, Input, RelayLoop};

static NEXT_CONNECTION_ID: AtomicU64 = AtomicU64::new(0);

/// The user's settings for a [`Relay`].
#[derive(Clone, Copy, Debug)]
pub struct RelaySettings {
    /// The port that the editor attaches to.
    pub port: u16,
    /// How long a hold lasts after its start, or after the editor's latest request.
    pub hold: Duration,
    /// Whether workers are attached before their first test, so that breakpoints work.
    pub from_start: bool,
}

/// A running relay. Dropping it tells the editor that the run is over.
pub struct Relay {
    editor_listener: Listener,
    worker_server: LoopbackServer,
    _debugpy_listener: Listener,
    inputs: Sender<(ConnectionId, Input)>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    pub fn open(settings: RelaySettings, engine: Remote) -> io::Result<Self> {
        let (inputs, receiver) = mpsc::channel();
        let sender = inputs.clone();
        let access = Access::OwnUser { refusal: refusal() };
        let editor_listener =
            Listener::open(settings.port, access, move |stream| read_editor(&stream, &sender))?;
        let sender = inputs.clone();
        let worker_server = LoopbackServer::open(move |client| read_worker(client, &sender))?;
        let (debugpy_listener, endpoint) = debugpy::listen(inputs.clone())?;
        let relay_loop = RelayLoop::new(settings, engine, endpoint);
        let thread = thread::Builder::new().spawn(move || relay_loop.run(&receiver))?;
        Ok(Self {
            editor_listener,
            worker_server,
            _debugpy_listener: debugpy_listener,
            inputs,
            thread: Some(thread),
        })
    }

    /// The port that the editor attaches to.
    pub fn port(&self) -> u16 {
        self.editor_listener.port()
    }

    /// The key with which a held worker connects. See [`LoopbackServer::key`].
    pub fn key(&self) -> String {
        self.worker_server.key()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.inputs.send((0, Input::Close));
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// The answer to another user's `initialize`. The request is not read, but is always the first.
fn refusal() -> Vec<u8> {
    let request = json!({"seq": 1, "command": "initialize"});
    let mut response = framing::response(&request, Err(RequestError::OtherUser));
    response["seq"] = 1.into();
    framing::frame(&response)
}

/// Sends an editor's messages to the loop. The first message must be `initialize`.
fn read_editor(stream: &TcpStream, inputs: &Sender<(ConnectionId, Input)>) {
    let id = NEXT_CONNECTION_ID.fetch_add(1, Relaxed);
    let send = |input| drop(inputs.send((id, input)));
    let mut messages = framing::messages(stream);
    let Some(first) = messages.next().filter(|m| m["command"] == "initialize") else { return };
    let Ok(writer) = stream.try_clone() else { return };
    send(Input::EditorConnected(writer, first));
    for message in messages {
        send(Input::FromEditor(Some(message)));
    }
    send(Input::FromEditor(None));
}

/// Sends a held worker's messages to the loop.
fn read_worker(mut client: LoopbackClient, inputs: &Sender<(ConnectionId, Input)>) {
    let id = NEXT_CONNECTION_ID.fetch_add(1, Relaxed);
    let send = |input| drop(inputs.send((id, input)));
    let Some(hello) = client.read() else { return };
    let Ok(writer) = client.stream().try_clone() else { return };
    send(Input::WorkerConnected(writer, hello));
    while let Some(message) = client.read() {
        send(Input::FromWorker(Some(message)));
    }
    send(Input::FromWorker(None));
}
