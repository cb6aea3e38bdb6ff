//! Finds the user's saves, and tells them from the changes that the tests themselves make.
//!
//! A save is found by comparing stamps: those of the project's tree, and those of every file and
//! folder that a run has read, wherever it lies.

mod accesses;
mod events;
mod files;
mod listing;
mod outputs;
#[cfg(test)]
mod tests;
mod tree;

use std::io;
use std::path::{Path, PathBuf};

use warden_store::access_log::AccessLogReader;
use warden_store::{names, stamp};

use self::accesses::Accesses;
use self::events::Events;
use self::files::{Change, ChangeKind, WatchedFiles};
use self::outputs::Outputs;

/// A file to which the terminal's output is piped can still grow this many seconds after a run.
const LATE_OUTPUT_SECONDS: f64 = 0.2;

/// What one scan has found.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// The files that the user has saved or removed, sorted. They outdate every result.
    pub saved: Vec<PathBuf>,
    /// Whether a file has changed that only earlier runs have read in its old version.
    pub outdates_earlier_runs: bool,
    /// The files that have just turned out to be changed by every run.
    pub new_outputs: Vec<PathBuf>,
}

/// The run in progress.
struct Run {
    number: u64,
    log: AccessLogReader,
    accesses: Accesses,
}

impl Run {
    fn read_log(&mut self) {
        self.log.read_more().into_iter().for_each(|access| self.accesses.add(access));
    }
}

/// Decides which changes to the watched files are saves.
pub struct Watcher {
    files: WatchedFiles,
    events: Events,
    outputs: Outputs,
    run: Option<Run>,
    last_run_ended: f64,
    /// Warden's and pytest's own folders, which the runs read.
    ignored: Vec<PathBuf>,
}

impl Watcher {
    /// Watches `root`. Another thread calls `on_event` when a scan is likely to find something.
    pub fn start(root: &Path, ignored: Vec<PathBuf>, on_event: impl Fn() + Send + 'static) -> Self {
        let mut files = WatchedFiles::default();
        files.add_root(root);
        let (events, outputs) = (Events::start(on_event), Outputs::default());
        Self { files, events, outputs, run: None, last_run_ended: 0.0, ignored }
    }

    /// Makes the empty access log to which the run's processes will append.
    pub fn start_run(&mut self, number: u64, log: &Path) -> io::Result<()> {
        let log = AccessLogReader::create(log)?;
        self.run = Some(Run { number, log, accesses: Accesses::starting_now() });
        self.files.start_run();
        Ok(())
    }

    /// The last scan of a run, once its processes have ended.
    pub fn finish_run(&mut self, ran_every_test: bool) -> Findings {
        let findings = self.find(true);
        if let Some(run) = self.run.take().filter(|_| ran_every_test) {
            self.files.keep_only_inputs_of(&run.accesses);
            self.outputs.keep_only_changed_in(run.number);
        }
        self.last_run_ended = stamp::now();
        findings
    }

    /// What has changed since the last scan.
    pub fn scan(&mut self) -> Findings {
        // A file that is new during a run may be a test's, and be gone again by the end.
        self.find(self.run.is_none())
    }

    fn find(&mut self, with_new: bool) -> Findings {
        if let Some(run) = &mut self.run {
            run.read_log();
            self.files.add_inputs(&run.accesses);
        }
        let (changes, folders) = self.files.scan(with_new);
        self.events.watch(folders);
        // Whatever the run did to cause these changes is in the log by now.
        self.run.iter_mut().for_each(Run::read_log);

        let mut findings = Findings::default();
        for (path, change) in changes {
            if self.ignored.iter().any(|folder| path.starts_with(folder)) {
                continue;
            }
            if self.run.is_some() {
                self.judge_during_run(path, &change, &mut findings);
            } else if !self.is_late_output(&change) {
                findings.saved.push(path);
            }
        }
        findings
    }

    fn is_late_output(&self, change: &Change) -> bool {
        let latest = self.last_run_ended + LATE_OUTPUT_SECONDS;
        !(change.is_input || change.is_likely_input || change.kind == ChangeKind::New)
            && change.stamp.is_some_and(|stamp| stamp.changed < latest)
    }

    fn judge_during_run(&mut self, path: PathBuf, change: &Change, findings: &mut Findings) {
        let Some(Run { number, accesses, .. }) = &self.run else { return };
        if change.kind == ChangeKind::SameContent || accesses.has_written_target(&path) {
            return;
        }
        // If the run has only read the new version, its results hold, whoever made the change. A
        // subprocess may have read the old version of code, though.
        let may_be_affected = if accesses.reads.contains_key(&path) && !names::is_code(&path) {
            accesses.has_read_other_version(&path, change.stamp)
        } else {
            change.is_likely_input
        };
        // A subprocess may have read the file unobserved. If it wrote the file, that costs one run.
        let time = change.stamp.map_or_else(stamp::now, |stamp| stamp.changed);
        let may_be_subprocess_input =
            change.kind == ChangeKind::First && accesses.has_spawned_by(time);
        if !may_be_affected && !may_be_subprocess_input {
            findings.outdates_earlier_runs |= change.is_input;
            return;
        }
        // An output can have another name in each run, so a new file is known by its folder.
        let key = path.parent().filter(|_| change.kind == ChangeKind::New).unwrap_or(&path);
        let was_output = self.outputs.contains(key);
        self.outputs.record_change(key, *number, accesses.delays(&path, time));
        if !self.outputs.contains(key) {
            findings.saved.push(path);
        } else if !was_output {
            findings.new_outputs.push(path);
        }
    }
}
