//! Telling one version of a file from another without reading it.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A version of a file or folder. Times are seconds since 1970, on the file system's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    inode: u64,
    modified: f64,
    /// Unlike `modified`, no program can set this back on Unix.
    pub changed: f64,
}

impl Stamp {
    /// Follows symbolic links. `None` if there is no such regular file.
    pub fn of_file(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().filter(Metadata::is_file).as_ref().map(Self::from)
    }

    /// A folder's stamp changes when it gains or loses an entry.
    pub fn of_folder(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().filter(Metadata::is_dir).as_ref().map(Self::from)
    }

    /// Unlike `==`, this overlooks a new mode, owner or hard link.
    pub fn has_same_size_and_time(self, other: Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }

    /// Whether the file was modified between `start` and now. An archive can give a later time.
    pub fn is_modified_since(self, start: f64) -> bool {
        (start..=now()).contains(&self.modified)
    }
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        let modified = metadata.modified().map_or(0.0, seconds);
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ino(), metadata.ctime() as f64 + metadata.ctime_nsec() as f64 / 1e9)
        };
        #[cfg(not(unix))]
        let (inode, changed) = (0, modified);
        Self { size: metadata.len(), inode, modified, changed }
    }
}

pub fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).map_or(0.0, |since| since.as_secs_f64())
}

pub fn now() -> f64 {
    seconds(SystemTime::now())
}
