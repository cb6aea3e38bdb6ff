//! Finds the project's files that something other than Python has opened, as C code does.
//!
//! Linux reports each open in the project's folders. Python's audit events explain most of them.
//! Elsewhere, and if the reports are incomplete, every file may have been opened.

use std::path::PathBuf;

use warden_store::stamp::Stamp;

use crate::Map;
use crate::inputs::walk;
use crate::place::{Place, Places};

/// How often a file was opened, and whether only to read it at least once.
#[derive(Clone, Copy, Default)]
struct Opens {
    count: u32,
    is_read: bool,
}

/// Watches the project from before the run's first import.
pub struct NativeOpens {
    /// The project's files at the start, other than Python source.
    files: Vec<PathBuf>,
    pub links: Vec<PathBuf>,
    watcher: Option<watcher::Watcher>,
}

/// A file that native code may have read.
pub struct Opened {
    pub place: Place,
    /// Whether it has changed since the run began.
    pub is_changed: bool,
}

impl NativeOpens {
    pub fn start(places: &Places) -> Self {
        let (mut folders, mut files, mut links) = (Vec::new(), Vec::new(), Vec::new());
        for entry in walk(&places.root) {
            if entry.file_type().is_dir() {
                folders.push(entry.into_path());
            } else if entry.path_is_symlink() {
                links.push(entry.into_path());
            } else if entry.path().extension().is_none_or(|extension| extension != "py") {
                files.push(entry.into_path());
            }
        }
        Self { files, links, watcher: watcher::Watcher::start(folders).ok() }
    }

    /// Begins to read the reports in a thread. Until then the process can be forked.
    pub fn follow(&mut self) {
        self.watcher.iter_mut().for_each(watcher::Watcher::follow);
    }

    /// `explained` counts the opens that Python has made. `began` is when the run began.
    pub fn finish(self, places: &Places, explained: &Map<Place, u32>, began: f64) -> Vec<Opened> {
        let reported = self.watcher.and_then(watcher::Watcher::finish);
        let opened = |path: PathBuf| {
            let place = places.place(&path)?;
            let opens = match &reported {
                Some(reported) => reported.get(&path).copied()?,
                None => Opens { count: u32::MAX, is_read: false },
            };
            let is_unexplained = opens.count > explained.get(&place).copied().unwrap_or(0);
            let is_changed = Stamp::of_file(&path).is_none_or(|stamp| stamp.changed >= began);
            // A file that was only ever opened to be written is an output.
            (is_unexplained && (opens.is_read || !is_changed))
                .then_some(Opened { place, is_changed })
        };
        self.files.into_iter().filter_map(opened).collect()
    }
}

#[cfg(target_os = "linux")]
mod watcher {
    use std::io;
    use std::path::PathBuf;
    use std::sync::mpsc::{self, RecvTimeoutError, Sender};
    use std::thread::{self, JoinHandle};
    use std::time::Duration;

    use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};

    use super::Opens;
    use crate::Map;

    /// The kernel holds 16,384 events by default, which a run cannot cause in this time.
    const PAUSE: Duration = Duration::from_millis(10);

    type Counts = Map<PathBuf, Opens>;

    pub struct Watcher {
        reader: Option<Reader>,
        thread: Option<(Sender<()>, JoinHandle<Option<Counts>>)>,
    }

    struct Reader {
        inotify: Inotify,
        folders: Map<WatchDescriptor, PathBuf>,
        counts: Counts,
    }

    impl Reader {
        /// `None` if events were lost.
        fn drain(&mut self) -> Option<()> {
            let mut buffer = [0; 8192];
            loop {
                let events = match self.inotify.read_events(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Some(()),
                    result => result.ok()?,
                };
                for event in events.filter(|event| !event.mask.contains(EventMask::ISDIR)) {
                    // The event for an overflow has no folder.
                    let folder = self.folders.get(&event.wd)?;
                    let Some(name) = event.name else { continue };
                    let opens = self.counts.entry(folder.join(name)).or_default();
                    opens.count += u32::from(event.mask.contains(EventMask::OPEN));
                    opens.is_read |= event.mask.contains(EventMask::CLOSE_NOWRITE);
                }
            }
        }
    }

    impl Watcher {
        pub fn start(paths: Vec<PathBuf>) -> io::Result<Self> {
            let (inotify, mut folders) = (Inotify::init()?, Map::default());
            for path in paths {
                // The kernel merges equal events in a row, so a close must come between two opens.
                let mask = WatchMask::OPEN | WatchMask::CLOSE;
                folders.insert(inotify.watches().add(&path, mask)?, path);
            }
            Ok(Self {
                reader: Some(Reader { inotify, folders, counts: Map::default() }),
                thread: None,
            })
        }

        pub fn follow(&mut self) {
            let Some(mut reader) = self.reader.take() else { return };
            let (stop, stopped) = mpsc::channel();
            let read = move || {
                while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
                    reader.drain()?;
                }
                reader.drain()?;
                // Closing waits for the kernel, for several milliseconds.
                let Reader { inotify, counts, .. } = reader;
                drop(thread::Builder::new().spawn(move || drop(inotify)));
                Some(counts)
            };
            self.thread = thread::Builder::new().spawn(read).ok().map(|thread| (stop, thread));
        }

        pub fn finish(mut self) -> Option<Counts> {
            self.follow();
            let (stop, thread) = self.thread?;
            drop(stop);
            thread.join().ok()?
        }
    }
}

#[cfg(not(target_os = "linux"))]
#[allow(clippy::unused_self, clippy::needless_pass_by_value)]
mod watcher {
    use std::io;
    use std::path::PathBuf;

    pub struct Watcher;

    impl Watcher {
        pub fn start(_folders: Vec<PathBuf>) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn follow(&mut self) {}

        pub fn finish(self) -> Option<crate::Map<PathBuf, super::Opens>> {
            None
        }
    }
}
