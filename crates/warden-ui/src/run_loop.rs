//! The host's main loop. It starts runs, cancels them after a save, and decides when to exit.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use tracing::debug;
use warden_host::{HostedCommand, PrivateFolder, SupervisedChild, write_line};
use warden_process::{Exit, Spawner};

use crate::HostSettings;
use crate::console::{name_files, print};
use crate::host::SharedState;
use crate::messages::ToController;
use crate::model::verdict::{FAILED, INTERNAL_ERROR, INTERRUPTED, NO_TESTS, PASSED, State};
use crate::model::{Explanation, Model, Stage};
use crate::selection::{Reason, Selection};
use crate::watcher::{Findings, Watcher};

/// How long a cancelled run has to write its reports, on top of the grace period.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// A scan comes this long after a file event, because an editor saves in several steps and a
/// checkout changes many files.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(40);
/// Without events, a scan comes after this long, or after this many times the last one's duration.
const POLL_INTERVAL: (Duration, u32) = (Duration::from_millis(500), 50);
/// During a run, events cause scans no closer together than this many times a scan's duration.
const SCAN_SPACING: u32 = 10;
/// A host that exits waits this long, so that an open page can fetch the result and the failures.
const FINAL_UPDATE_DELAY: Duration = Duration::from_millis(600);
/// How much of the start of a run's stderr is kept for the dashboard.
const MAX_STDERR_BYTES: usize = 64 << 10;

/// The file in the temporary folder that tells the next run what to do.
const REQUEST_FILE: &str = "request";
const ACCESS_LOG_FILE: &str = "accesses";

/// What the other threads send to the loop. A `u64` is the number of the run concerned.
pub enum Input {
    Rerun(Selection),
    Stop,
    /// With a test's id, and with the command's output.
    Explain(String),
    Explained(String),
    /// A command from the dashboard for the current run.
    Forward(ToController),
    Interrupt {
        then_exit: bool,
    },
    FileEvent,
    FeedConnected(u64, TcpStream),
    Exited(u64, Exit),
}

/// The run in progress.
struct Run {
    number: u64,
    is_whole_suite: bool,
    child: SupervisedChild,
    /// The connection to the run's controller, once that has connected.
    feed: Option<TcpStream>,
    stderr: Arc<Mutex<Vec<u8>>>,
    /// Set when the run is cancelled.
    kill_at: Option<Instant>,
    was_interrupted: bool,
}

/// The watcher, and when it scans next.
struct Scans {
    watcher: Watcher,
    /// Whether an [`Input::FileEvent`] has been sent since the last scan began.
    has_event: Arc<AtomicBool>,
    due: Instant,
    last_duration: Duration,
}

/// The state of the host's main thread.
pub struct RunLoop {
    settings: HostSettings,
    shared: Arc<SharedState>,
    dashboard_url: Option<String>,
    run: Option<Run>,
    /// The search for a failure's cause. It runs tests, so a run ends it.
    explaining: Option<HostedCommand>,
    /// What to run once no run is in progress.
    queue: VecDeque<Selection>,
    /// Files saved since the last run that was not cancelled.
    saved: BTreeSet<PathBuf>,
    /// `None` if the host exits after one run.
    scans: Option<Scans>,
    should_exit: bool,
    /// The last run's own exit code, if that run has ended the host.
    final_exit_code: Option<i32>,
    // Declared after the run, because dropping it waits for every process to end.
    spawner: Spawner,
    folder: PrivateFolder,
}

impl RunLoop {
    /// `feed_key` is the key with which each run's controller connects to the host.
    pub fn new(
        mut settings: HostSettings,
        shared: Arc<SharedState>,
        feed_key: String,
        dashboard_url: Option<String>,
    ) -> io::Result<Self> {
        let spawner = Spawner::spawn(&settings.root_keeper)?;
        let folder = PrivateFolder::new()?;
        spawner.remove_at_end(folder.path());
        let request_file = folder.path().join(REQUEST_FILE);
        settings.run.env.push(("PYTEST_WARDEN_REQUEST".into(), request_file.into()));
        settings.base_request["key"] = feed_key.into();
        // Needed without watch mode too, to know when results are out of date.
        let scans = settings.allows_reruns.then(|| {
            let has_event = Arc::new(AtomicBool::new(false));
            let (shared, is_sent) = (Arc::clone(&shared), Arc::clone(&has_event));
            let on_event = move || {
                if !is_sent.swap(true, SeqCst) {
                    shared.send(Input::FileEvent);
                }
            };
            let ignored = vec![folder.path().to_owned(), settings.cache_dir.clone()];
            let watcher = Watcher::start(&settings.rootdir, ignored, on_event);
            Scans { watcher, has_event, due: Instant::now(), last_duration: Duration::ZERO }
        });
        Ok(Self {
            settings,
            shared,
            dashboard_url,
            run: None,
            explaining: None,
            queue: VecDeque::from([Selection::default()]),
            saved: BTreeSet::new(),
            scans,
            should_exit: false,
            final_exit_code: None,
            spawner,
            folder,
        })
    }

    /// Runs until the host should exit, and returns its exit code.
    pub fn run(mut self, inputs: &Receiver<Input>) -> io::Result<i32> {
        if let Some(url) = &self.dashboard_url {
            print(&format!("dashboard at {url}"));
        }
        while self.run.is_some() || !self.should_exit {
            if self.run.is_none()
                && let Some(selection) = self.queue.pop_front()
            {
                self.start_run(&selection)?;
            }
            if let Ok(input) = inputs.recv_timeout(self.time_to_next_deadline()) {
                self.handle_input(input);
            }
            if self.scans.as_ref().is_some_and(|scans| scans.due <= Instant::now()) {
                self.scan(Watcher::scan);
            }
            if let Some(run) = &mut self.run
                && run.kill_at.take_if(|at| *at <= Instant::now()).is_some()
            {
                debug!(run = run.number, "killing the cancelled run");
                run.child.kill();
            }
        }
        // The exit code must not miss a save that has only just been made.
        self.scan(Watcher::scan);
        self.shared.update_model(|model| model.summary.allows_reruns = false);
        if self.shared.model().has_viewer {
            thread::sleep(FINAL_UPDATE_DELAY);
        }
        Ok(self.final_exit_code.unwrap_or_else(|| self.shared.model().verdict().exit_code))
    }

    fn time_to_next_deadline(&self) -> Duration {
        let kill_at = self.run.as_ref().and_then(|run| run.kill_at);
        let next = kill_at.into_iter().chain(self.scans.as_ref().map(|scans| scans.due)).min();
        next.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()))
    }

    fn handle_input(&mut self, input: Input) {
        match input {
            Input::Rerun(selection) => {
                let rest = match self.queue.back_mut() {
                    Some(last) => last.absorb(selection),
                    None => Some(selection),
                };
                self.queue.extend(rest);
                self.show_queue();
                // A save from before this run must not outdate the run's results.
                self.scan(Watcher::scan);
            }
            Input::Explain(test) => self.start_explaining(test),
            Input::Explained(output) => {
                if self.explaining.take().is_some() {
                    self.show_explanation(explanation_text(&output));
                }
            }
            Input::Stop => {
                self.queue.clear();
                self.show_queue();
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
            Input::FileEvent => {
                if let Some(scans) = &mut self.scans {
                    let spacing =
                        scans.last_duration * SCAN_SPACING * u32::from(self.run.is_some());
                    scans.due = scans.due.min(Instant::now() + DEBOUNCE_DELAY.max(spacing));
                }
            }
            Input::FeedConnected(number, feed) => {
                if let Some(run) = self.run.as_mut().filter(|run| run.number == number) {
                    run.feed = Some(feed);
                }
            }
            Input::Exited(number, exit) => {
                if let Some(run) = self.run.take_if(|run| run.number == number) {
                    self.finish_run(run, &exit);
                }
            }
        }
    }

    fn start_explaining(&mut self, test: String) {
        if self.run.is_some() || self.explaining.is_some() {
            return;
        }
        let mut args = vec!["explain".into(), test.clone(), "--json".into()];
        let history = self.shared.model().history.clone();
        args.extend(history.and_then(|it| Some(format!("--record={}", it.parent()?.display()))));
        self.shared.update_model(|model| {
            model.summary.explanation = Some(Explanation { test, text: None });
        });
        let shared = Arc::clone(&self.shared);
        let on_exit = move |output| shared.send(Input::Explained(output));
        match HostedCommand::start(&self.spawner, &self.settings.command, args, on_exit) {
            Ok(command) => self.explaining = Some(command),
            Err(error) => self.show_explanation(error.to_string()),
        }
    }

    fn show_explanation(&self, text: String) {
        self.shared.update_model(|model| {
            model.summary.explanation.as_mut().map(|it| it.text.replace(text))
        });
    }

    fn show_queue(&self) {
        let has_queued_run = self.run.is_some() && !self.queue.is_empty();
        self.shared.update_model(|model| model.summary.has_queued_run = has_queued_run);
    }

    /// Finds out which files the user has saved and, in watch mode, starts a new run for them.
    fn scan(&mut self, find: impl FnOnce(&mut Watcher) -> Findings) {
        let Some(scans) = &mut self.scans else { return };
        let began = Instant::now();
        scans.has_event.store(false, SeqCst);
        let Findings { saved, outdates_earlier_runs, new_outputs } = find(&mut scans.watcher);
        scans.last_duration = began.elapsed();
        scans.due = Instant::now() + POLL_INTERVAL.0.max(scans.last_duration * POLL_INTERVAL.1);

        if outdates_earlier_runs {
            self.shared.update_model(Model::outdate_earlier_runs);
        }
        if let Some(names) = name_files(&new_outputs, &self.settings.rootdir) {
            print(&format!(
                "{names} changed at the same point again, and counts as the tests' output"
            ));
        }
        let Some(names) = name_files(&saved, &self.settings.rootdir) else { return };
        debug!(?saved, "files were saved");
        self.saved.extend(saved);
        let was_known = self.shared.model().verdict().state != State::OutOfDate;
        self.shared.update_model(Model::outdate_everything);
        if self.settings.watch && !self.should_exit {
            let reason = format!("{names} changed");
            // A run that has connected prints the reason itself as it ends.
            if self.run.as_ref().is_none_or(|run| run.feed.is_none()) && self.queue.is_empty() {
                print(&reason);
            }
            self.queue = VecDeque::from([Selection::whole_suite(Reason::Save)]);
            self.cancel_run(&reason);
        } else if was_known && self.run.is_none() {
            print(&format!("{names} changed, so the results are out of date"));
        }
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

    fn start_run(&mut self, selection: &Selection) -> io::Result<()> {
        if self.explaining.take().is_some() {
            self.show_explanation("A new run has ended the search.".into());
        }
        let number = self.shared.update_model(|model| model.start_run(selection.clone()));
        let access_log = self.folder.path().join(ACCESS_LOG_FILE);
        if let Some(scans) = &mut self.scans {
            scans.watcher.start_run(number, &access_log)?;
        }
        let mut request = self.settings.base_request.clone();
        request["run"] = json!({
            "number": number,
            "selection": selection,
            "failed": self.shared.model().failed_ids(),
            "saved": self.saved.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
            "access_log": self.scans.is_some().then(|| access_log.to_string_lossy()),
        });
        fs::write(self.folder.path().join(REQUEST_FILE), request.to_string())?;

        let spawned = self.spawner.start(Some(&self.settings.run))?;
        debug!(run = number, "started a run");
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
            is_whole_suite: selection.is_whole_suite(),
            child: SupervisedChild::monitor(spawned, on_output, on_exit)?,
            feed: None,
            stderr,
            kill_at: None,
            was_interrupted: false,
        });
        self.show_queue();
        Ok(())
    }

    fn finish_run(&mut self, run: Run, exit: &Exit) {
        drop(run.child);
        let was_cancelled = self.shared.model().summary.stage == Stage::Stopping;
        debug!(run = run.number, %exit, was_cancelled, "the run ended");
        let exit_code = match exit {
            Exit::Code(code) => *code,
            _ if was_cancelled || run.was_interrupted => INTERRUPTED,
            _ => INTERNAL_ERROR,
        };
        // The exit code is checked too, because Ctrl-C at a pdb prompt does not end the run.
        let ended_by_interrupt = run.was_interrupted && exit_code == INTERRUPTED;
        if ended_by_interrupt || !self.settings.allows_reruns {
            (self.should_exit, self.final_exit_code) = (true, Some(exit_code));
        }
        let was_stopped = was_cancelled || ended_by_interrupt;
        if !was_stopped {
            self.saved.clear();
        }
        let stderr =
            String::from_utf8_lossy(&run.stderr.lock().expect("no holder panics")).into_owned();
        // The scan comes first, so that the page never shows a verdict that a save has outdated.
        let own_exit_code = (!was_stopped).then_some(exit_code);
        let ran_every_test = self.shared.model().has_run_every_test(own_exit_code);
        self.scan(|watcher| watcher.finish_run(ran_every_test));
        self.shared.update_model(|model| {
            if !was_stopped && ![PASSED, FAILED, INTERRUPTED, NO_TESTS].contains(&exit_code) {
                model.add_problem(format!("pytest {exit}"), stderr);
            }
            model.finish_run(own_exit_code);
        });

        let verdict = self.shared.model().verdict();
        let is_partial = !run.is_whole_suite;
        let is_out_of_date = verdict.out_of_date > 0 || verdict.state == State::OutOfDate;
        if self.settings.watch && is_partial && !was_stopped && is_out_of_date {
            self.queue = VecDeque::from([Selection::whole_suite(Reason::Save)]);
        }
        if !was_stopped && !self.should_exit {
            self.queue_confirmation();
        }
        if !self.should_exit && self.queue.is_empty() {
            let is_surprising = verdict.exit_code != exit_code || verdict.is_failed_by_plugin();
            if is_partial || was_stopped || is_surprising {
                print(&format!("the whole suite: {verdict}"));
            }
            self.print_idle_line();
        }
    }

    /// After a run that was not what a new pytest would run, runs the suite as that would.
    fn queue_confirmation(&mut self) {
        let Some(deviation) = self.shared.model().unconfirmed_deviation() else { return };
        if self.queue.iter().any(Selection::is_whole_suite) {
            return;
        }
        print(if deviation.is_narrowed {
            "--lf or --sw left tests out, so the suite runs again"
        } else {
            "failed and affected tests ran first, so the suite runs again in pytest's order"
        });
        self.queue.push_front(Selection::whole_suite(Reason::Confirmation));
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

/// The output of `explain --json` is the answer, or else an error.
fn explanation_text(output: &str) -> String {
    let answer = serde_json::from_str::<serde_json::Value>(output).unwrap_or_default();
    answer["text"].as_str().unwrap_or(output).to_owned()
}

/// Prints a run's error output, and keeps its start in `kept`. A run writes all of its other output
/// straight to the terminal.
fn tee_stderr(bytes: &[u8], kept: &Mutex<Vec<u8>>) {
    let _ = io::stderr().write_all(bytes);
    let mut kept = kept.lock().expect("no holder panics");
    let room = MAX_STDERR_BYTES.saturating_sub(kept.len());
    kept.extend(bytes.iter().take(room));
}
