//! The host's thread: it starts a run, cancels it for a newer one, and decides when to end.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;
use tempfile::TempDir;
use warden_host::{SupervisedChild, write_line};
use warden_process::{Exit, Spawner};

use crate::HostSettings;
use crate::host::Shared;
use crate::messages::{ImportProfile, ToController};
use crate::model::Stage;
use crate::preloader::{Answer, Preloader, Zygote};
use crate::watcher::Watcher;

const INTERRUPTED: i32 = 2;
const INTERNAL_ERROR: i32 = 3;
const NO_TESTS: i32 = 5;
/// Beyond the grace period, for a cancelled run to write its reports.
const REPORT_TIME: Duration = Duration::from_secs(10);
/// An editor saves in several steps, and a checkout changes many files.
const SETTLE_TIME: Duration = Duration::from_millis(40);
/// For a page to learn of the end, where the host does not stay.
const LAST_UPDATE: Duration = Duration::from_millis(600);
const KEPT_ERRORS: usize = 64 << 10;

/// With neither `ids` nor `file`, the whole suite.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Selection {
    pub ids: Vec<String>,
    pub file: Option<String>,
    pub debug: bool,
}

impl Selection {
    fn is_whole_suite(&self) -> bool {
        self.ids.is_empty() && self.file.is_none()
    }
}

/// A number is that of the run or zygote which it is about.
pub enum Input {
    Rerun(Selection),
    Stop,
    Forward(ToController),
    Interrupt { for_good: bool },
    Touched(Vec<PathBuf>),
    Linked(u64, TcpStream),
    Imports(u64, ImportProfile),
    Exited(u64, Exit),
    Zygote(u64, Option<Answer>),
}

struct Run {
    number: u64,
    selection: Selection,
    child: SupervisedChild,
    /// The child is in its tree.
    zygote: Option<Rc<Zygote>>,
    feed: Option<TcpStream>,
    errors: Arc<Mutex<Vec<u8>>>,
    kill_at: Option<Instant>,
    was_interrupted: bool,
}

pub struct RunLoop {
    settings: HostSettings,
    shared: Arc<Shared>,
    address: Option<String>,
    run: Option<Run>,
    next: Option<Selection>,
    /// Files saved since the last run that was not cancelled.
    saved: BTreeSet<PathBuf>,
    watcher: Option<Watcher>,
    settles_at: Option<Instant>,
    preloader: Preloader,
    is_ending: bool,
    exit_code: i32,
    // Dropped last: this waits until every process is gone.
    root: Spawner,
    folder: TempDir,
}

fn say(text: &str) {
    let _ = writeln!(io::stdout(), "warden: {text}");
}

impl RunLoop {
    pub fn new(
        mut settings: HostSettings,
        shared: Arc<Shared>,
        key: String,
        address: Option<String>,
    ) -> io::Result<Self> {
        let root = Spawner::spawn(&settings.root_keeper)?;
        let folder = tempfile::Builder::new().prefix("pytest-warden-").tempdir()?;
        root.remove_at_end(folder.path())?;
        for program in settings.zygote.iter_mut().chain([&mut settings.run]) {
            program.env.push(("PYTEST_WARDEN_ORDER".into(), folder.path().join("order").into()));
        }
        settings.order["key"] = key.into();
        let touches = Arc::clone(&shared);
        let on_touch = move |paths| touches.tell(Input::Touched(paths));
        let watcher = settings.stay.then(|| Watcher::start(&settings.rootdir, on_touch));
        Ok(Self {
            preloader: Preloader::new(settings.zygote.take(), folder.path(), Arc::clone(&shared)),
            watcher: watcher.transpose().map_err(io::Error::other)?,
            settings,
            shared,
            address,
            run: None,
            next: Some(Selection::default()),
            saved: BTreeSet::new(),
            settles_at: None,
            is_ending: false,
            exit_code: INTERRUPTED,
            root,
            folder,
        })
    }

    pub fn run(mut self, inputs: &Receiver<Input>) -> io::Result<i32> {
        self.address.as_ref().inspect(|address| say(&format!("dashboard at {address}")));
        while self.run.is_some() || !self.is_ending {
            if let (None, Some(selection)) = (&self.run, self.next.clone()) {
                self.next = None;
                self.start(selection)?;
            }
            let kill_at = self.run.as_ref().and_then(|run| run.kill_at);
            let next = kill_at.into_iter().chain(self.settles_at).min();
            let left =
                next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            if let Ok(input) = inputs.recv_timeout(left) {
                self.hear(input)?;
            }
            if self.settles_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.look_at_files();
            }
            if let Some(run) = self.run.as_mut()
                && run.kill_at.take_if(|at| *at <= Instant::now()).is_some()
            {
                run.child.kill();
            }
        }
        if self.shared.model().has_viewer && !self.settings.stay {
            thread::sleep(LAST_UPDATE);
        }
        Ok(self.exit_code)
    }

    fn hear(&mut self, input: Input) -> io::Result<()> {
        let current = self.run.as_ref().map(|run| run.number);
        match input {
            Input::Rerun(selection) => self.replace(selection, "a new run was asked for"),
            Input::Stop => {
                self.next = None;
                self.cancel("stopped from the dashboard");
            }
            Input::Forward(wish) => {
                self.run.as_ref().and_then(|run| run.feed.as_ref()).map(|to| write_line(to, &wish));
            }
            Input::Interrupt { for_good } => {
                self.is_ending |= for_good || self.run.is_none();
                if let Some(run) = &mut self.run {
                    run.was_interrupted = true;
                    run.child.interrupt();
                }
            }
            Input::Touched(paths) => {
                let running = self.run.is_some();
                if let Some(watcher) = &mut self.watcher {
                    watcher.note(paths, running);
                }
                self.settles_at.get_or_insert(Instant::now() + SETTLE_TIME);
            }
            Input::Linked(number, feed) => {
                self.run
                    .as_mut()
                    .filter(|run| run.number == number)
                    .map(|run| run.feed.insert(feed));
            }
            Input::Imports(number, learnt) if Some(number) == current => self.learn(learnt)?,
            Input::Exited(number, exit) if Some(number) == current => self.finish(&exit),
            Input::Zygote(number, answer) => self.preloader.hear(number, answer, &self.root)?,
            Input::Imports(..) | Input::Exited(..) => {}
        }
        Ok(())
    }

    /// Runs add to this file the path of each file of code that they are about to write.
    fn written(&self) -> PathBuf {
        self.folder.path().join("written")
    }

    fn look_at_files(&mut self) {
        let (running, written) = (self.run.is_some(), self.written());
        let Some(watcher) = &mut self.watcher else { return };
        let written = String::from_utf8_lossy(&fs::read(written).unwrap_or_default()).into_owned();
        let saved = watcher.saved(running, &written.split('\0').map(Path::new).collect());
        let Some(first) = saved.first() else { return };
        self.preloader.mind(&saved);
        let name =
            first.strip_prefix(&self.settings.rootdir).unwrap_or(first).display().to_string();
        let more =
            if saved.len() > 1 { format!(" and {} more", saved.len() - 1) } else { String::new() };
        let reason = format!("{}{more} changed", name.replace(char::is_control, "?"));
        self.saved.extend(saved);
        if self.settings.watch {
            self.replace(Selection::default(), &reason);
            // Otherwise the run says it as it ends.
            if self.run.as_ref().is_none_or(|run| run.feed.is_none()) {
                say(&reason);
            }
        }
    }

    fn replace(&mut self, selection: Selection, reason: &str) {
        self.next = Some(selection);
        self.cancel(reason);
    }

    fn cancel(&mut self, reason: &str) {
        let Some(run) = self.run.as_mut().filter(|run| run.kill_at.is_none()) else { return };
        let abort = ToController::Abort(reason.to_owned());
        // Until it has called in, it has set nothing up.
        let told = run.feed.as_ref().is_some_and(|feed| write_line(feed, &abort).is_ok());
        let patience = if told { self.settings.grace + REPORT_TIME } else { Duration::ZERO };
        run.kill_at = Some(Instant::now() + patience);
        self.shared.change(|model| model.head.stage = Stage::Stopping);
    }

    fn start(&mut self, selection: Selection) -> io::Result<()> {
        let number = self.shared.run.fetch_add(1, SeqCst) + 1;
        // A debugger must see every import.
        let mut zygote = self.preloader.fresh().filter(|_| !selection.debug);
        let model = self.shared.model();
        let failed: Vec<_> = model.tests.iter().filter(|t| t.has_failed).map(|t| &t.id).collect();
        let mut order = self.settings.order.clone();
        order["run"] = json!({
            "number": number,
            "selection": selection,
            "failed": failed,
            "written": self.settings.watch.then(|| self.written().to_string_lossy().into_owned()),
            "saved": self.saved.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        });
        drop(model);
        fs::write(self.folder.path().join("order"), order.to_string())?;
        // What the last run wrote has been judged, unless this one follows it at once.
        File::options()
            .create(true)
            .write(true)
            .truncate(self.settles_at.is_none())
            .open(self.written())?;
        self.shared.change(|model| model.begin(selection.is_whole_suite()));

        let forked = zygote.as_ref().and_then(|zygote| zygote.spawner.start(None).ok());
        zygote = zygote.filter(|_| forked.is_some());
        let started = forked.map_or_else(|| self.root.start(Some(&self.settings.run)), Ok)?;
        let errors = Arc::<Mutex<Vec<u8>>>::default();
        let (kept, shared) = (Arc::clone(&errors), Arc::clone(&self.shared));
        // The run writes all else to the terminal itself.
        let on_error = move |bytes: &[u8]| {
            let _ = io::stderr().write_all(bytes);
            let mut kept = kept.lock().expect("no holder panics");
            let room = KEPT_ERRORS.saturating_sub(kept.len());
            kept.extend(bytes.iter().take(room));
        };
        let child = SupervisedChild::monitor(started, on_error, move |exit| {
            shared.tell(Input::Exited(number, exit))
        })?;
        let (feed, kill_at, was_interrupted) = (None, None, false);
        self.run =
            Some(Run { number, selection, child, zygote, feed, errors, kill_at, was_interrupted });
        Ok(())
    }

    fn learn(&mut self, learnt: ImportProfile) -> io::Result<()> {
        let Some(run) = self.run.as_ref().filter(|_| self.settings.stay) else { return Ok(()) };
        if let Some(watcher) = &mut self.watcher {
            watcher.add(&learnt.folders);
        }
        let (selection, warm) = (run.selection.clone(), run.zygote.as_ref());
        if warm.is_some_and(|zygote| !zygote.suits(&learnt)) {
            self.preloader.forget();
            self.replace(selection, "imports must be done afresh");
        } else if selection.is_whole_suite() {
            self.preloader.learn(learnt, &self.root)?;
        }
        Ok(())
    }

    fn finish(&mut self, exit: &Exit) {
        let Some(run) = self.run.take() else { return };
        let cancelled = self.shared.model().head.stage == Stage::Stopping;
        self.exit_code = match exit {
            Exit::Code(code) => *code,
            _ if cancelled || run.was_interrupted => INTERRUPTED,
            _ => INTERNAL_ERROR,
        };
        if !cancelled {
            self.saved.clear();
        }
        let errors =
            String::from_utf8_lossy(&run.errors.lock().expect("no holder panics")).into_owned();
        self.shared.change(|model| {
            if self.exit_code > INTERRUPTED && self.exit_code != NO_TESTS {
                model.add_problem(format!("pytest {exit}"), errors);
            }
            model.finish(self.exit_code);
        });
        // At a pdb prompt, Ctrl-C ends nothing.
        self.is_ending |=
            !self.settings.stay || (run.was_interrupted && self.exit_code == INTERRUPTED);
        self.watcher.as_mut().map(Watcher::run_ended);
        self.settles_at.get_or_insert(Instant::now());
        if !self.is_ending && self.next.is_none() {
            let page = self.address.as_ref().map(|address| format!("dashboard at {address}"));
            let watching = self.settings.watch.then(|| "watching for changes".to_owned());
            let parts: Vec<_> = watching.into_iter().chain(page).collect();
            say(&format!("{} (Ctrl-C to quit)", parts.join("; ")));
        }
    }
}
