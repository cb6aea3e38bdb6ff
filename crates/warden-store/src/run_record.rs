//! The record of what each worker of a run ran. `docs/replay.md` describes its format.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};
use warden_protocol::event::Event;
use warden_protocol::outcome::TestOutcome;
use warden_protocol::{TestIndex, WorkerId};

/// How many records a folder of them keeps.
const KEPT: usize = 10;

/// One attempt at a test. `start` and `end` are positions among all starts and ends of the run.
struct Attempt {
    test: TestIndex,
    start: usize,
    end: Option<usize>,
    outcome: &'static str,
    seconds: f64,
}

/// Gathers the attempts from a run's events.
#[derive(Default)]
pub struct RunRecorder {
    workers: BTreeMap<WorkerId, Vec<Attempt>>,
    moments: usize,
}

/// A worker, as the file has it.
#[derive(Serialize)]
struct StoredWorker<'a> {
    number: WorkerId,
    tests: Vec<(&'a str, usize, usize, &'static str, f64)>,
}

/// The whole file.
#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    header: &'a Map<String, Value>,
    workers: Vec<StoredWorker<'a>>,
}

impl RunRecorder {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::TestStarted(it) => {
                let (test, start) = (it.test, self.moments);
                let attempt =
                    Attempt { test, start, end: None, outcome: "unfinished", seconds: 0.0 };
                self.workers.entry(it.worker).or_default().push(attempt);
                self.moments += 1;
            }
            Event::TestFinished(it) => {
                let outcome = match it.outcome {
                    TestOutcome::Passed => "passed",
                    TestOutcome::Flaky => "flaky",
                    TestOutcome::Failed => "failed",
                    TestOutcome::Skipped => "skipped",
                };
                self.end(it.worker, outcome, it.seconds);
            }
            Event::TestRequeued(it) => self.end(it.worker, "failed", 0.0),
            Event::TestInterrupted(it) => self.end(it.worker, "unfinished", 0.0),
            _ => {}
        }
    }

    fn end(&mut self, worker: WorkerId, outcome: &'static str, seconds: f64) {
        if let Some(attempt) = self.workers.get_mut(&worker).and_then(|it| it.last_mut()) {
            (attempt.end, attempt.outcome, attempt.seconds) =
                (Some(self.moments), outcome, seconds);
            self.moments += 1;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.workers.is_empty()
    }

    /// Writes the header's keys and the workers. `ids` has the id of each test of the collection.
    pub fn write(&self, path: &Path, header: &Map<String, Value>, ids: &[&str]) -> io::Result<()> {
        let stored = |it: &Attempt| {
            let (end, seconds) = (it.end.unwrap_or(self.moments), (it.seconds * 1e3).round() / 1e3);
            (ids.get(it.test).copied().unwrap_or_default(), it.start, end, it.outcome, seconds)
        };
        let worker = |(&number, attempts): (_, &Vec<_>)| StoredWorker {
            number,
            tests: attempts.iter().map(stored).collect(),
        };
        let workers = self.workers.iter().map(worker).collect();
        let draft = path.with_extension(format!("{}.tmp", std::process::id()));
        let write = || {
            let mut file = BufWriter::new(fs::File::create(&draft)?);
            serde_json::to_writer(&mut file, &Stored { header, workers })?;
            file.flush()?;
            fs::rename(&draft, path)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// Removes all but the newest records of a folder. Their names sort by time.
pub fn prune(folder: &Path) -> io::Result<()> {
    let names = fs::read_dir(folder)?.flatten().filter_map(|it| it.file_name().into_string().ok());
    let is_record = |name: &String| name.starts_with("run-") && name.contains("Z-");
    let mut names: Vec<_> = names.filter(is_record).collect();
    names.sort_unstable();
    for name in names.iter().rev().skip(KEPT) {
        // Another run may be pruning too.
        let _ = fs::remove_file(folder.join(name));
    }
    Ok(())
}
