//! The entries of a folder that a run has listed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use warden_store::names::{is_hidden, is_never_watched};
use warden_store::stamp::{Stamp, seconds};

/// A folder's entries as they last were.
pub struct Listing {
    /// Whether code other than pytest's and Python's own has listed the folder.
    pub by_project: bool,
    stamp: Option<Stamp>,
    entries: BTreeSet<PathBuf>,
}

impl Listing {
    /// The folder as it was when it had `stamp`, as far as that can still be told.
    pub fn as_of(folder: &Path, stamp: Option<Stamp>) -> Self {
        let mut entries = entries(folder);
        if Stamp::of_folder(folder) != stamp {
            entries.retain(|entry| stamp.is_some_and(|stamp| created(entry) <= stamp.changed));
        }
        Self { by_project: false, stamp, entries }
    }

    /// The entries that have come or gone since the last call.
    pub fn take_changes(&mut self, folder: &Path) -> Vec<PathBuf> {
        let stamp = Stamp::of_folder(folder);
        if std::mem::replace(&mut self.stamp, stamp) == stamp {
            return Vec::new();
        }
        let before = std::mem::replace(&mut self.entries, entries(folder));
        before.symmetric_difference(&self.entries).cloned().collect()
    }
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| !is_hidden(path) && !is_never_watched(path)).collect()
}

fn created(path: &Path) -> f64 {
    let metadata = fs::symlink_metadata(path);
    metadata.map_or(0.0, |it| it.created().map_or(Stamp::from(&it).changed, seconds))
}
