//! What pytest's hooks saw in a run without an engine, kept in a file that outlives a crash.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use warden_core::concurrency::{Observation, Observer, Recording};

pub struct ObservationLog(BufWriter<File>);

impl ObservationLog {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self(BufWriter::new(File::create(path)?)))
    }

    pub fn add(&mut self, seen: &Observation) -> io::Result<()> {
        postcard::to_io(seen, &mut self.0).map_err(io::Error::other)?;
        // Nothing of a test runs between these and the next start.
        let may_wait =
            matches!(seen, Observation::Finish { .. } | Observation::Report { phase: 2, .. });
        if may_wait { Ok(()) } else { self.0.flush() }
    }
}

/// `last` closes what is open at the end of the file.
pub fn read(path: &Path, last: Observation) -> io::Result<Recording> {
    let (bytes, mut observer) = (std::fs::read(path)?, Observer::default());
    let mut unread = bytes.as_slice();
    while let Ok((seen, rest)) = postcard::take_from_bytes(unread) {
        observer.observe(seen);
        unread = rest;
    }
    observer.observe(last);
    Ok(observer.finish())
}
