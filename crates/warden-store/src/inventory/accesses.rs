//! What a shard's workers have read and written, gathered from their access log.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::walk::resolve;
use crate::access_log::{Access, AccessLogReader};
use crate::stamp::Stamp;

/// What the workers have done with one file.
#[derive(Clone, Copy)]
pub struct FileAccess {
    pub first_read: Option<Stamp>,
    pub is_written: bool,
}

/// The whole log, with links among the folders resolved.
#[derive(Default)]
pub struct Accesses {
    /// The version in which each file was first read.
    pub read: BTreeMap<PathBuf, Stamp>,
    /// Files, and folders that were made, moved or removed with everything in them.
    pub written: BTreeSet<PathBuf>,
    pub import_path: Vec<PathBuf>,
}

impl Accesses {
    pub fn load(log: &mut AccessLogReader) -> Self {
        let mut folders = HashMap::new();
        let mut in_real_folder = |path: &Path| match (path.parent(), path.file_name()) {
            (Some(folder), Some(name)) => {
                folders.entry(folder.to_owned()).or_insert_with(|| resolve(folder)).join(name)
            }
            _ => path.to_owned(),
        };
        let mut all = Self::default();
        for record in log.read_more() {
            match record {
                Access::Read { path, stamp: Some(stamp), .. } => {
                    all.read.entry(in_real_folder(path.as_ref())).or_insert(stamp);
                }
                Access::Wrote(path) => {
                    all.written.insert(in_real_folder(path.as_ref()));
                }
                Access::ImportFolder(folder) => {
                    let folder = resolve(folder.as_ref());
                    if !all.import_path.contains(&folder) {
                        all.import_path.push(folder);
                    }
                }
                _ => {}
            }
        }
        all
    }

    pub fn of(&self, file: &Path) -> FileAccess {
        FileAccess {
            first_read: self.read.get(file).copied(),
            is_written: file.ancestors().any(|each| self.written.contains(each)),
        }
    }
}
