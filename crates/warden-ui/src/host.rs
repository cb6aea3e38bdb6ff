//! Starts the host's threads, and holds the state that they share.

use std::io;
use std::net::Shutdown;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use warden_host::{LoopbackClient, LoopbackServer};
use warden_process::Program;

use crate::messages::ToHost;
use crate::model::Model;
use crate::run_loop::{Input, RunLoop};
use crate::server;

/// How a [`Host`] starts its runs, and which of its features are on.
pub struct HostSettings {
    pub root_keeper: Program,
    /// Runs pytest once. It reads its request from the file that `PYTEST_WARDEN_REQUEST` names.
    pub run: Program,
    /// `pytest-warden`, without arguments.
    pub command: Program,
    /// The part of the run request that is the same for every run.
    pub base_request: Value,
    pub rootdir: PathBuf,
    /// pytest's cache, whose changes are no saves.
    pub cache_dir: PathBuf,
    /// Whether saving a file starts a run.
    pub watch: bool,
    /// Whether the host waits for more runs after the first.
    pub allows_reruns: bool,
    /// The dashboard's port, or `None` for no dashboard.
    pub page_port: Option<u16>,
    /// How long a cancelled run has to tear its fixtures down.
    pub grace: Duration,
}

/// The state that the run loop, the HTTP server and the reading threads share.
pub(crate) struct SharedState {
    model: Mutex<Model>,
    /// Incremented when the model changes, which wakes the page's pending request.
    pub version: watch::Sender<u64>,
    inputs: Sender<Input>,
}

impl SharedState {
    pub fn new(model: Model, inputs: Sender<Input>) -> Self {
        Self { model: Mutex::new(model), version: watch::Sender::new(1), inputs }
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().expect("no holder panics")
    }

    /// Changes the model, and notifies the page.
    pub fn update_model<T>(&self, change: impl FnOnce(&mut Model) -> T) -> T {
        let result = change(&mut self.model());
        self.version.send_modify(|version| *version += 1);
        result
    }

    /// Sends `input` to the run loop.
    pub fn send(&self, input: Input) {
        let _ = self.inputs.send(input);
    }

    /// Reads one controller's connection: the number of its run, and then its messages.
    fn read_feed(&self, mut client: LoopbackClient) {
        let Some(run) = client.read::<u64>() else { return };
        let Ok(stream) = client.stream().try_clone() else { return };
        self.send(Input::FeedConnected(run, stream));
        while let Some(message) = client.read() {
            match message {
                // These come in batches. The status after each batch notifies the page.
                ToHost::Attempt(_) | ToHost::Detail { .. } | ToHost::Result { .. } => {
                    self.model().handle_message(run, message);
                }
                _ => self.update_model(|model| model.handle_message(run, message)),
            }
        }
        let _ = client.stream().shutdown(Shutdown::Both);
    }
}

/// A handle on the running host, through which Python passes signals and waits for the end.
pub struct Host {
    shared: Arc<SharedState>,
    result: Mutex<Receiver<io::Result<i32>>>,
}

impl Host {
    /// Opens the ports, and starts the first run in the background.
    pub fn start(settings: HostSettings) -> io::Result<Self> {
        let mut model = Model::default();
        model.summary.project =
            settings.rootdir.file_name().unwrap_or_default().display().to_string();
        model.summary.is_watching = settings.watch;
        model.summary.allows_reruns = settings.allows_reruns;
        let (input_sender, inputs) = mpsc::channel();
        let shared = Arc::new(SharedState::new(model, input_sender));

        let dashboard_url = match settings.page_port {
            Some(port) => Some(server::serve(port, Arc::clone(&shared))?),
            None => None,
        };
        let feed_server = LoopbackServer::open({
            let shared = Arc::clone(&shared);
            move |client| shared.read_feed(client)
        })?;
        let (result_sender, result) = mpsc::channel();
        thread::Builder::new().name("warden-host".into()).spawn({
            let shared = Arc::clone(&shared);
            move || {
                let run_loop = RunLoop::new(settings, shared, feed_server.key(), dashboard_url);
                result_sender.send(run_loop.and_then(|run_loop| run_loop.run(&inputs)))
            }
        })?;
        Ok(Self { shared, result: Mutex::new(result) })
    }

    /// Interrupts the current run. With `then_exit`, the host ends after that run, however the run
    /// handles the interrupt.
    pub fn interrupt(&self, then_exit: bool) {
        self.shared.send(Input::Interrupt { then_exit });
    }

    /// The exit code, once the host has ended and every process is gone. `None` if that
    /// takes longer than `timeout`.
    pub fn wait(&self, timeout: Duration) -> io::Result<Option<i32>> {
        match self.result.lock().expect("no holder panics").recv_timeout(timeout) {
            Ok(result) => result.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(io::Error::other("the host panicked")),
        }
    }
}
