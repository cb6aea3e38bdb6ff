//! The relay's two ports: the editor's, and the one at which held workers queue.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use warden_engine::Remote;
use warden_host::{Listener, LoopbackServer};

use super::framing;
use super::relay::{Input, State};

static CONNECTIONS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, Debug)]
pub struct RelaySettings {
    pub port: u16,
    /// How long a hold lasts after its start, or after the editor's latest request.
    pub hold: Duration,
    pub from_start: bool,
}

/// Dropping it tells the editor that the run is over.
pub struct Relay {
    listener: Listener,
    door: LoopbackServer,
    inputs: Sender<(u64, Input)>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    pub fn open(settings: RelaySettings, engine: Remote) -> io::Result<Self> {
        let (inputs, receiver) = mpsc::channel();
        let sender = inputs.clone();
        let listener = Listener::open(settings.port, move |stream| {
            let connection = CONNECTIONS.fetch_add(1, Relaxed);
            let tell = |input| drop(sender.send((connection, input)));
            let mut messages = framing::messages(&stream);
            let first = messages.next().filter(|first| first["command"] == "initialize");
            if let (Some(first), Ok(writer)) = (first, stream.try_clone()) {
                tell(Input::Editor(writer, first));
                messages.map(Some).chain([None]).map(Input::FromEditor).for_each(tell);
            }
        })?;
        let sender = inputs.clone();
        let door = LoopbackServer::open(move |mut client| {
            let connection = CONNECTIONS.fetch_add(1, Relaxed);
            let tell = |input| drop(sender.send((connection, input)));
            if let (Some(arrival), Ok(writer)) = (client.read(), client.stream().try_clone()) {
                tell(Input::Worker(writer, arrival));
                let words = std::iter::from_fn(|| client.read());
                words.map(Some).chain([None]).map(Input::FromWorker).for_each(tell);
            }
        })?;
        let state = State::new(settings, engine, inputs.clone());
        let thread = Some(thread::Builder::new().spawn(move || state.run(&receiver))?);
        Ok(Self { listener, door, inputs, thread })
    }

    pub fn port(&self) -> u16 {
        self.listener.port()
    }

    /// What a worker needs in order to queue.
    pub fn key(&self) -> String {
        self.door.key()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let _ = self.inputs.send((0, Input::Close));
        self.thread.take().map(JoinHandle::join);
    }
}
