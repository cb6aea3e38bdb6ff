//! The system's events for a set of files, whichever process causes them. Only Linux has these.

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum FileEvent {
    /// The contents were read, run, or taken to another path.
    Read,
    Written,
    Removed,
}

#[cfg(target_os = "linux")]
pub(crate) use linux::FileEvents;
#[cfg(not(target_os = "linux"))]
pub(crate) use other::FileEvents;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{HashMap, HashSet};
    use std::io;
    use std::path::{Path, PathBuf};

    use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};

    use super::FileEvent;

    /// Files beyond this many are watched through their folders. That takes fewer watches, but
    /// also gives the events of the folders' other files.
    const OWN_WATCHES: usize = 1024;
    const READ: EventMask = EventMask::ACCESS
        .union(EventMask::CLOSE_NOWRITE)
        .union(EventMask::MOVE_SELF)
        .union(EventMask::MOVED_FROM);
    const REMOVED: EventMask =
        EventMask::DELETE_SELF.union(EventMask::DELETE).union(EventMask::MOVED_TO);

    pub(crate) struct FileEvents {
        /// `None` without files.
        inotify: Option<Inotify>,
        watched: HashMap<WatchDescriptor, PathBuf>,
    }

    impl FileEvents {
        /// `files` are relative to the root, as are the paths of their events.
        pub fn watch(root: &Path, mut files: Vec<&Path>) -> io::Result<Self> {
            let explain = |error| {
                io::Error::other(format!(
                    "cannot watch the files that git ignores: {error}. Raise the limits in \
                     /proc/sys/fs/inotify, or list some in --warden-cluster-exclude"
                ))
            };
            let mut watched = HashMap::new();
            if files.is_empty() {
                return Ok(Self { inotify: None, watched });
            }
            let inotify = Inotify::init().map_err(explain)?;
            files.sort_by_cached_key(|path| path.iter().count());
            let rest = files.split_off(files.len().min(OWN_WATCHES));
            let folders: HashSet<_> = rest.into_iter().filter_map(Path::parent).collect();
            let mask = WatchMask::from_bits_truncate((READ | REMOVED | EventMask::MODIFY).bits());
            for path in files.into_iter().chain(folders) {
                let watch = inotify.watches().add(root.join(path), mask).map_err(explain)?;
                watched.insert(watch, path.into());
            }
            Ok(Self { inotify: Some(inotify), watched })
        }

        /// The events since the last call, in order. `None` if some were lost.
        pub fn take(&mut self) -> Option<Vec<(PathBuf, FileEvent)>> {
            let (mut taken, mut buffer) = (Vec::new(), [0; 8192]);
            let Some(inotify) = &mut self.inotify else { return Some(taken) };
            loop {
                let events = match inotify.read_events(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Some(taken),
                    result => result.ok()?,
                };
                for event in events {
                    let kind = match event.mask {
                        mask if mask.contains(EventMask::Q_OVERFLOW) => return None,
                        mask if mask.intersects(READ) => FileEvent::Read,
                        mask if mask.intersects(REMOVED) => FileEvent::Removed,
                        mask if mask.contains(EventMask::MODIFY) => FileEvent::Written,
                        _ => continue,
                    };
                    let mut path = self.watched.get(&event.wd)?.clone();
                    path.extend(event.name);
                    taken.push((path, kind));
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
#[allow(clippy::unnecessary_wraps, clippy::unused_self)]
mod other {
    use std::io;
    use std::path::{Path, PathBuf};

    use super::FileEvent;

    /// Gives no events. The workers' own Python still reports what it opens.
    pub(crate) struct FileEvents;

    impl FileEvents {
        pub fn watch(_root: &Path, _files: Vec<&Path>) -> io::Result<Self> {
            Ok(Self)
        }

        pub fn take(&mut self) -> Option<Vec<(PathBuf, FileEvent)>> {
            Some(Vec::new())
        }
    }
}
