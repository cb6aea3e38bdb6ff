//! On a node: noticing when any process reads a file whose contents were not sent.
//!
//! A placeholder is a sparse file of zeros, with the size of the real file.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::files::name::Name;
use crate::missing::file_events::{FileEvent, FileEvents};
use crate::wire::Lookup;

/// A placeholder's time of modification, by which it is known wherever it is moved.
const PLACEHOLDER_SECONDS: u64 = 315_705_602;

pub(crate) fn modified() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(PLACEHOLDER_SECONDS)
}

struct Placeholder {
    size: u64,
    is_written: bool,
}

/// The placeholders that no test has removed or overwritten.
pub(crate) struct Placeholders {
    root: PathBuf,
    remaining: HashMap<PathBuf, Placeholder>,
    events: FileEvents,
    reported: HashSet<PathBuf>,
    unreported: Vec<Lookup>,
}

impl Placeholders {
    /// `files` are the placeholders' relative paths and sizes.
    pub fn watch(root: &Path, files: Vec<(PathBuf, u64)>) -> io::Result<Self> {
        let events =
            FileEvents::watch(root, files.iter().map(|(path, _)| path.as_path()).collect())?;
        let intact = |(path, size)| (path, Placeholder { size, is_written: false });
        let remaining = files.into_iter().map(intact).collect();
        Ok(Self {
            root: root.into(),
            remaining,
            events,
            reported: HashSet::new(),
            unreported: Vec::new(),
        })
    }

    /// The reads since the last call.
    pub fn take_reads(&mut self) -> Vec<Lookup> {
        self.poll();
        std::mem::take(&mut self.unreported)
    }

    /// For a file that has been written: how many of its first bytes are still a placeholder's.
    /// They are, if tests have only appended to the file.
    pub fn kept_bytes(&mut self, path: &Path) -> Option<u64> {
        self.poll();
        self.check(path)
    }

    /// Call this once the tests have ended, so that the node's own reads do not count.
    pub fn ignore_reads(&mut self) {
        self.poll();
        self.reported.extend(self.remaining.keys().cloned());
    }

    /// Call this often, because the system drops the events that do not fit in its queue.
    pub fn poll(&mut self) {
        self.handle_events(None);
    }

    fn handle_events(&mut self, own_read: Option<&Path>) {
        let Some(events) = self.events.take() else {
            return self.unreported.push(Lookup::Unknown);
        };
        let mut read_after_writing = Vec::new();
        for (path, event) in events {
            let Some(placeholder) = self.remaining.get_mut(&path) else { continue };
            match event {
                FileEvent::Written => placeholder.is_written = true,
                FileEvent::Removed => drop(self.remaining.remove(&path)),
                FileEvent::Read if own_read == Some(&path) || self.reported.contains(&path) => {}
                FileEvent::Read if placeholder.is_written => read_after_writing.push(path),
                FileEvent::Read => self.report(&path),
            }
        }
        read_after_writing.sort();
        read_after_writing.dedup();
        for path in read_after_writing {
            if self.check(&path).is_some() {
                self.report(&path);
            }
        }
    }

    fn report(&mut self, path: &Path) {
        if self.reported.insert(path.into()) {
            self.unreported.push(Lookup::Withheld(Name::of(path)));
        }
    }

    /// Returns the placeholder's size if the file still begins with it, and else forgets the file.
    fn check(&mut self, path: &Path) -> Option<u64> {
        let size = self.remaining.get(path)?.size;
        if !begins_with_zeros(&self.root.join(path), size).unwrap_or(false) {
            self.remaining.remove(path);
            return None;
        }
        self.handle_events(Some(path));
        Some(size)
    }
}

fn begins_with_zeros(path: &Path, size: u64) -> io::Result<bool> {
    let mut start = BufReader::new(File::open(path)?).take(size);
    loop {
        let bytes = start.fill_buf()?;
        let count = bytes.len();
        if count == 0 || bytes.iter().any(|&byte| byte != 0) {
            return Ok(start.limit() == 0);
        }
        start.consume(count);
    }
}
