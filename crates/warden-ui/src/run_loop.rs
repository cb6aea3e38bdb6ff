//! The host's main loop. It starts a run, cancels it for a newer one, and decides when to exit.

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

use serde_json::json;
use tempfile::TempDir;
use tracing::debug;
use warden_host::{SupervisedChild, write_line};
use warden_process::{Exit, Spawned, Spawner};

use crate::host::SharedState;
use crate::messages::{ImportProfile, ToController};
use crate::model::Stage;
use crate::preloader::{PreloadResult, Preloader, Zygote};
use crate::selection::Selection;
use crate::watcher::Watcher;
use crate::{HostError, HostSettings};

// pytest's exit codes.
const INTERRUPTED: i32 = 2;
const INTERNAL_ERROR: i32 = 3;
const NO_TESTS: i32 = 5;

/// How long a cancelled run has to write its reports, on top of the grace period.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// File events are gathered for this long, because an editor saves in several steps and a checkout
/// changes many files.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(40);
/// A host that exits after one run waits this long, so that an open page can fetch the result.
const FINAL_UPDATE_DELAY: Duration = Duration::from_millis(600);
/// How much of the start of a run's stderr is kept for the dashboard.
const MAX_STDERR_BYTES: usize = 64 << 10;

/// The file in the temporary folder that tells the next run what to do.
const REQUEST_FILE: &str = "order";
/// The file in the temporary folder to which a run appends the path of each source file that it is
/// about to write. Such a write must not count as a save.
const WRITE_LOG_FILE: &str = "written";

/// What the other threads send to the loop. A `u64` is the number of the run or zygote concerned.
pub enum Input {
    Rerun(Selection),
    Stop,
    /// A command from the dashboard for the current run.
    Forward(ToController),
    Interrupt {
        then_exit: bool,
    },
    FileEvents(Vec<PathBuf>),
    FeedConnected(u64, TcpStream),
    Imports(u64, ImportProfile),
    Exited(u64, Exit),
    /// `None` if the zygote exited without a result.
    Preloaded(u64, Option<PreloadResult>),
}

/// The run in progress.
struct Run {
    number: u64,
    selection: Selection,
    child: SupervisedChild,
    /// The zygote that the run was forked from. Kept alive because the run is in its process tree.
    zygote: Option<Rc<Zygote>>,
    /// The connection to the run's controller, once that has connected.
    feed: Option<TcpStream>,
    stderr: Arc<Mutex<Vec<u8>>>,
    /// Set when the run is cancelled.
    kill_at: Option<Instant>,
    was_interrupted: bool,
}

/// The state of the host's main thread.
pub struct RunLoop {
    settings: HostSettings,
    shared: Arc<SharedState>,
    dashboard_url: Option<String>,
    run: Option<Run>,
    /// What to run as soon as no run is in progress.
    next: Option<Selection>,
    /// Files saved since the last run that was not cancelled.
    saved: BTreeSet<PathBuf>,
    watcher: Option<Watcher>,
    /// When the pending file events are examined.
    check_files_at: Option<Instant>,
    preloader: Preloader,
    should_exit: bool,
    exit_code: i32,
    // Declared after the run and the preloader, because dropping it waits for every process to end.
    spawner: Spawner,
    folder: TempDir,
}

impl RunLoop {
    /// `feed_key` is the key with which each run's controller connects to the host.
    pub fn new(
        mut settings: HostSettings,
        shared: Arc<SharedState>,
        feed_key: String,
        dashboard_url: Option<String>,
    ) -> Result<Self, HostError> {
        let spawner = Spawner::spawn(&settings.root_keeper)?;
        let folder = tempfile::Builder::new().prefix("pytest-warden-").tempdir()?;
        spawner.remove_at_end(folder.path())?;
        let request_file = folder.path().join(REQUEST_FILE);
        for program in settings.zygote.iter_mut().chain([&mut settings.run]) {
            program.env.push(("PYTEST_WARDEN_ORDER".into(), request_file.clone().into()));
        }
        settings.base_request["key"] = feed_key.into();
        // Needed without watch mode too: a rerun from the dashboard must not use a stale zygote.
        let watcher = if settings.allows_reruns {
            let shared = Arc::clone(&shared);
            let on_event = move |paths| shared.send(Input::FileEvents(paths));
            Some(Watcher::start(&settings.rootdir, on_event)?)
        } else {
            None
        };
        Ok(Self {
            preloader: Preloader::new(settings.zygote.take(), folder.path(), Arc::clone(&shared)),
            watcher,
            settings,
            shared,
            dashboard_url,
            run: None,
            next: Some(Selection::default()),
            saved: BTreeSet::new(),
            check_files_at: None,
            should_exit: false,
            exit_code: INTERRUPTED,
            spawner,
            folder,
        })
    }

    /// Runs until the host should exit, and returns the last run's exit code.
    pub fn run(mut self, inputs: &Receiver<Input>) -> io::Result<i32> {
        if let Some(url) = &self.dashboard_url {
            print(&format!("dashboard at {url}"));
        }
        while self.run.is_some() || !self.should_exit {
            if self.run.is_none()
                && let Some(selection) = self.next.take()
            {
                self.start_run(selection)?;
            }
            if let Ok(input) = inputs.recv_timeout(self.time_to_next_deadline()) {
                self.handle_input(input)?;
            }
            if self.check_files_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.check_files();
            }
            if let Some(run) = &mut self.run
                && run.kill_at.take_if(|at| *at <= Instant::now()).is_some()
            {
                debug!(run = run.number, "killing the cancelled run");
                run.child.kill();
            }
        }
        if self.shared.model().has_viewer && !self.settings.allows_reruns {
            thread::sleep(FINAL_UPDATE_DELAY);
        }
        Ok(self.exit_code)
    }

    fn time_to_next_deadline(&self) -> Duration {
        let kill_at = self.run.as_ref().and_then(|run| run.kill_at);
        let next = kill_at.into_iter().chain(self.check_files_at).min();
        next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))
    }

    fn handle_input(&mut self, input: Input) -> io::Result<()> {
        let current = self.run.as_ref().map(|run| run.number);
        match input {
            Input::Rerun(selection) => self.replace_run(selection, "a new run was asked for"),
            Input::Stop => {
                self.next = None;
                self.cancel_run("stopped from the dashboard");
            }
            Input::Forward(command) => {
                if let Some(Run { feed: Some(feed), .. }) = &self.run {
                    let _ = write_line(feed, &command);
                }
            }
            Input::Interrupt { then_exit } => {
                self.should_exit |= then_exit || self.run.is_none();
                if let Some(run) = &mut self.run {
                    run.was_interrupted = true;
                    run.child.interrupt();
                }
            }
            Input::FileEvents(paths) => {
                if let Some(watcher) = &mut self.watcher {
                    watcher.record_events(paths, self.run.is_some());
                }
                self.check_files_at.get_or_insert(Instant::now() + DEBOUNCE_DELAY);
            }
            Input::FeedConnected(number, feed) => {
                if let Some(run) = &mut self.run
                    && run.number == number
                {
                    run.feed = Some(feed);
                }
            }
            Input::Imports(number, profile) if Some(number) == current => {
                self.handle_imports(profile)?;
            }
            Input::Exited(number, exit) if Some(number) == current => self.finish_run(&exit),
            Input::Imports(..) | Input::Exited(..) => {}
            Input::Preloaded(number, result) => {
                self.preloader.handle_result(number, result, &self.spawner)?;
            }
        }
        Ok(())
    }

    fn write_log(&self) -> PathBuf {
        self.folder.path().join(WRITE_LOG_FILE)
    }

    /// Finds out which files the user has saved and, in watch mode, starts a new run for them.
    fn check_files(&mut self) {
        let write_log = self.write_log();
        let Some(watcher) = &mut self.watcher else { return };
        let write_log = fs::read(write_log).unwrap_or_default();
        let write_log = String::from_utf8_lossy(&write_log);
        let written_by_run = write_log.split('\0').map(Path::new).collect();
        let saved = watcher.take_saved(self.run.is_some(), &written_by_run);
        let Some(reason) = describe_change(&saved, &self.settings.rootdir) else { return };
        debug!(?saved, "files were saved");
        self.preloader.handle_saved_files(&saved);
        self.saved.extend(saved);
        if self.settings.watch {
            self.replace_run(Selection::default(), &reason);
            // A run that has connected prints the reason itself as it ends.
            if self.run.as_ref().is_none_or(|run| run.feed.is_none()) {
                print(&reason);
            }
        }
    }

    fn replace_run(&mut self, selection: Selection, reason: &str) {
        self.next = Some(selection);
        self.cancel_run(reason);
    }

    fn cancel_run(&mut self, reason: &str) {
        let Some(run) = self.run.as_mut().filter(|run| run.kill_at.is_none()) else { return };
        let abort = ToController::Abort(reason.to_owned());
        let was_sent = run.feed.as_ref().is_some_and(|feed| write_line(feed, &abort).is_ok());
        // A run that has not connected has set up no fixture, so it can be killed at once.
        let timeout = if was_sent { self.settings.grace + REPORT_TIMEOUT } else { Duration::ZERO };
        debug!(run = run.number, reason, ?timeout, "cancelling the run");
        run.kill_at = Some(Instant::now() + timeout);
        self.shared.update_model(|model| model.summary.stage = Stage::Stopping);
    }

    fn start_run(&mut self, selection: Selection) -> io::Result<()> {
        let number = self.shared.latest_run.fetch_add(1, SeqCst) + 1;
        // A run under a debugger is not forked, because the debugger must see every import.
        let zygote = self.preloader.valid_zygote().filter(|_| !selection.debug);
        self.write_request(number, &selection)?;
        // The last run's write log is still needed if its file events have not been examined yet.
        let clear_log = self.check_files_at.is_none();
        File::options().create(true).write(true).truncate(clear_log).open(self.write_log())?;
        self.shared.update_model(|model| model.start_run(selection.is_whole_suite()));

        let (spawned, zygote) = self.spawn_controller(zygote)?;
        debug!(run = number, forked = zygote.is_some(), "started a run");
        let stderr = Arc::default();
        let on_output = {
            let stderr = Arc::clone(&stderr);
            move |bytes: &[u8]| tee_stderr(bytes, &stderr)
        };
        let on_exit = {
            let shared = Arc::clone(&self.shared);
            move |exit| shared.send(Input::Exited(number, exit))
        };
        self.run = Some(Run {
            number,
            selection,
            child: SupervisedChild::monitor(spawned, on_output, on_exit)?,
            zygote,
            feed: None,
            stderr,
            kill_at: None,
            was_interrupted: false,
        });
        Ok(())
    }

    fn write_request(&self, number: u64, selection: &Selection) -> io::Result<()> {
        let mut request = self.settings.base_request.clone();
        request["run"] = json!({
            "number": number,
            "selection": selection,
            "failed": self.shared.model().failed_ids(),
            "written": self.settings.watch.then(|| self.write_log().to_string_lossy().into_owned()),
            "saved": self.saved.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        });
        fs::write(self.folder.path().join(REQUEST_FILE), request.to_string())
    }

    /// Forks the controller from `zygote`, or else starts a new Python. Returns the zygote if used.
    fn spawn_controller(
        &self,
        zygote: Option<Rc<Zygote>>,
    ) -> io::Result<(Spawned, Option<Rc<Zygote>>)> {
        if let Some(zygote) = zygote
            && let Ok(forked) = zygote.spawner.start(None)
        {
            return Ok((forked, Some(zygote)));
        }
        Ok((self.spawner.start(Some(&self.settings.run))?, None))
    }

    fn handle_imports(&mut self, profile: ImportProfile) -> io::Result<()> {
        let Some(run) = &self.run else { return Ok(()) };
        if !self.settings.allows_reruns {
            return Ok(());
        }
        if let Some(watcher) = &mut self.watcher {
            watcher.add_roots(&profile.folders);
        }
        if run.zygote.as_ref().is_some_and(|zygote| !zygote.is_compatible_with(&profile)) {
            self.preloader.discard();
            self.replace_run(run.selection.clone(), "imports must be done afresh");
        } else if run.selection.is_whole_suite() {
            self.preloader.preload(profile, &self.spawner)?;
        }
        Ok(())
    }

    fn finish_run(&mut self, exit: &Exit) {
        let Some(run) = self.run.take() else { return };
        let was_cancelled = self.shared.model().summary.stage == Stage::Stopping;
        debug!(run = run.number, %exit, was_cancelled, "the run ended");
        self.exit_code = match exit {
            Exit::Code(code) => *code,
            _ if was_cancelled || run.was_interrupted => INTERRUPTED,
            _ => INTERNAL_ERROR,
        };
        if !was_cancelled {
            self.saved.clear();
        }
        let stderr =
            String::from_utf8_lossy(&run.stderr.lock().expect("no holder panics")).into_owned();
        self.shared.update_model(|model| {
            if self.exit_code > INTERRUPTED && self.exit_code != NO_TESTS {
                model.add_problem(format!("pytest {exit}"), stderr);
            }
            model.finish_run(self.exit_code);
        });
        // The exit code is checked too, because Ctrl-C at a pdb prompt does not end the run.
        let ended_by_interrupt = run.was_interrupted && self.exit_code == INTERRUPTED;
        self.should_exit |= ended_by_interrupt || !self.settings.allows_reruns;
        if let Some(watcher) = &mut self.watcher {
            watcher.record_run_end();
        }
        self.check_files_at.get_or_insert(Instant::now());
        if !self.should_exit && self.next.is_none() {
            self.print_idle_line();
        }
    }

    fn print_idle_line(&self) {
        let mut parts = Vec::new();
        if self.settings.watch {
            parts.push("watching for changes".to_owned());
        }
        if let Some(url) = &self.dashboard_url {
            parts.push(format!("dashboard at {url}"));
        }
        print(&format!("{} (Ctrl-C to quit)", parts.join("; ")));
    }
}

/// Prints a line for the user. Unlike `println!`, it does not panic if stdout is closed.
fn print(text: &str) {
    let _ = writeln!(io::stdout(), "warden: {text}");
}

/// Prints a run's error output, and keeps its start in `kept`. A run writes all of its other output
/// straight to the terminal.
fn tee_stderr(bytes: &[u8], kept: &Mutex<Vec<u8>>) {
    let _ = io::stderr().write_all(bytes);
    let mut kept = kept.lock().expect("no holder panics");
    let room = MAX_STDERR_BYTES.saturating_sub(kept.len());
    kept.extend(bytes.iter().take(room));
}

/// Such as `app.py and 2 more changed`. `None` if no file was saved.
fn describe_change(saved: &[PathBuf], rootdir: &Path) -> Option<String> {
    let (first, others) = saved.split_first()?;
    let name = first.strip_prefix(rootdir).unwrap_or(first).display().to_string();
    // A file's name must not send escape sequences to the terminal.
    let name = name.replace(char::is_control, "?");
    Some(match others.len() {
        0 => format!("{name} changed"),
        more => format!("{name} and {more} more changed"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_described_by_its_first_file() {
        let describe = |paths: &[&str]| {
            describe_change(&paths.iter().map(PathBuf::from).collect::<Vec<_>>(), Path::new("/app"))
        };
        assert_eq!(describe(&[]), None);
        assert_eq!(describe(&["/app/a\x1b.py"]).unwrap(), "a?.py changed");
        assert_eq!(describe(&["/lib/a.py", "b", "c"]).unwrap(), "/lib/a.py and 2 more changed");
    }
}
