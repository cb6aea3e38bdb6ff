//! A file of what pytest's hooks observed in a run without an engine.
//!
//! The observations are written as they happen, so that a report can be made even after a crash.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use warden_core::concurrency::{Observation, Observer, Recording, TEARDOWN};

/// Appends observations to the file.
pub struct ObservationLog(BufWriter<File>);

impl ObservationLog {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self(BufWriter::new(File::create(path)?)))
    }

    pub fn append(&mut self, observation: &Observation) -> io::Result<()> {
        postcard::to_io(observation, &mut self.0).map_err(io::Error::other)?;
        match observation {
            // No test code, which could crash, runs between these and the next start's flush.
            Observation::Finish { .. } | Observation::Report { phase: TEARDOWN, .. } => Ok(()),
            _ => self.0.flush(),
        }
    }
}

/// Reads the file up to its last complete observation. `end` closes the attempts still open there.
pub fn read(path: &Path, end: Observation) -> io::Result<Recording> {
    let bytes = std::fs::read(path)?;
    let mut observer = Observer::default();
    let mut unread = bytes.as_slice();
    while let Ok((observation, rest)) = postcard::take_from_bytes(unread) {
        observer.observe(observation);
        unread = rest;
    }
    observer.observe(end);
    Ok(observer.finish())
}

#[cfg(test)]
mod tests {
    use warden_protocol::loss::LossKind;

    use super::*;

    #[test]
    fn a_log_that_a_crash_cut_short_shows_the_running_test() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = ObservationLog::create(&path).unwrap();
        log.append(&Observation::Start { id: "crashes".into(), at: 1.0 }).unwrap();
        // Half an observation follows, and the log is neither flushed nor closed.
        log.0.get_mut().write_all(&[1, 200]).unwrap();

        let recording = read(&path, Observation::End { at: 3.0, has_crashed: true }).unwrap();
        let [attempt] = &recording.attempts[..] else { panic!("expected one attempt") };
        assert_eq!(recording.id(attempt), b"crashes");
        assert_eq!((attempt.start, attempt.end, attempt.outcome()), (1.0, 3.0, "failed"));
        assert_eq!(attempt.loss, Some(LossKind::Crash));
    }
}
