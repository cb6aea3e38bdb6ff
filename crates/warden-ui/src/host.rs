//! The user's handle on the host's threads, and what those share.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use warden_host::{LoopbackClient, LoopbackServer};
use warden_process::Program;

use crate::messages::ToHost;
use crate::model::DashboardModel;
use crate::run_loop::{Input, RunLoop};
use crate::server;

pub struct HostSettings {
    pub root_keeper: Program,
    /// Runs pytest once, as the file that `PYTEST_WARDEN_ORDER` names says.
    pub run: Program,
    /// Imports the modules in the file that it is given, then forks runs. Not on every platform.
    pub zygote: Option<Program>,
    /// What every run's order has.
    pub order: Value,
    pub rootdir: PathBuf,
    pub watch: bool,
    /// Whether to wait for more runs after the first.
    pub stay: bool,
    pub page_port: Option<u16>,
    pub grace: Duration,
}

pub(crate) struct Shared {
    model: Mutex<DashboardModel>,
    /// Grows with each change to the model.
    pub version: watch::Sender<u64>,
    /// The number of the latest run. What an earlier one still says is dropped.
    pub run: AtomicU64,
    inputs: Sender<Input>,
}

impl Shared {
    pub fn model(&self) -> MutexGuard<'_, DashboardModel> {
        self.model.lock().expect("no holder panics")
    }

    pub fn change(&self, change: impl FnOnce(&mut DashboardModel)) {
        change(&mut self.model());
        self.version.send_modify(|version| *version += 1);
    }

    pub fn tell(&self, input: Input) {
        let _ = self.inputs.send(input);
    }

    fn follow(&self, mut client: LoopbackClient) {
        let (Some(run), Ok(stream)) = (client.read::<u64>(), client.stream().try_clone()) else {
            return;
        };
        self.tell(Input::Linked(run, stream));
        while let Some(news) = client.read().filter(|_| self.run.load(SeqCst) == run) {
            match news {
                ToHost::Imports(learnt) => self.tell(Input::Imports(run, learnt)),
                // A status follows each batch, which is soon enough to wake the page.
                ToHost::Attempt(_) | ToHost::Detail { .. } => self.model().hear(news),
                news => self.change(|model| model.hear(news)),
            }
        }
        let _ = client.stream().shutdown(std::net::Shutdown::Both);
    }
}

pub struct Host {
    shared: Arc<Shared>,
    ended: Mutex<Receiver<io::Result<i32>>>,
}

impl Host {
    pub fn start(settings: HostSettings) -> io::Result<Self> {
        let ((inputs, receiver), (end, ended)) = (mpsc::channel(), mpsc::channel());
        let mut model = DashboardModel::default();
        model.head.project = settings.rootdir.file_name().unwrap_or_default().display().to_string();
        (model.head.is_watching, model.head.takes_reruns) = (settings.watch, settings.stay);
        let (version, run) = (watch::Sender::new(1), AtomicU64::new(0));
        let shared = Arc::new(Shared { model: Mutex::new(model), version, run, inputs });
        let address = settings.page_port.map(|port| server::serve(port, Arc::clone(&shared)));
        let address = address.transpose()?;
        let (feeds, own) = (Arc::clone(&shared), Arc::clone(&shared));
        let door = LoopbackServer::open(move |client| feeds.follow(client))?;
        thread::Builder::new().name("warden-host".into()).spawn(move || {
            let session = RunLoop::new(settings, own, door.key(), address);
            end.send(session.and_then(|session| session.run(&receiver)))
        })?;
        Ok(Self { shared, ended: Mutex::new(ended) })
    }

    /// With `for_good` the host ends after the run, whatever that makes of the interrupt.
    pub fn interrupt(&self, for_good: bool) {
        self.shared.tell(Input::Interrupt { for_good });
    }

    /// The last run's exit code, once the host has ended and every process is gone.
    pub fn wait(&self, limit: Duration) -> io::Result<Option<i32>> {
        match self.ended.lock().expect("no holder panics").recv_timeout(limit) {
            Err(mpsc::RecvTimeoutError::Disconnected) => Err(io::Error::other("the host panicked")),
            ended => ended.ok().transpose(),
        }
    }
}
