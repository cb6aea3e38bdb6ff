//! What one run has read, written and started, gathered from its access log.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::outputs::{Cause, Delay};
use warden_store::access_log::{Access, Moment};
use warden_store::stamp::{Stamp, now};

/// A file's time comes from a clock that lags by up to one tick of the kernel, in seconds.
const FILE_CLOCK_LAG: f64 = 0.01;

/// The accesses of one run so far.
#[derive(Default)]
pub struct Accesses {
    pub started: f64,
    /// Each version of a file that was read before the run itself wrote that file.
    pub reads: HashMap<PathBuf, Vec<(Option<Stamp>, Moment)>>,
    /// The stamp of each folder when it was first listed, and whether the project has listed it.
    pub listings: HashMap<PathBuf, (Option<Stamp>, bool)>,
    pub imports: HashSet<String>,
    pub project_folders: Vec<PathBuf>,
    written: HashSet<PathBuf>,
    /// By the id of the process that started a program.
    spawns: HashMap<u32, Vec<Moment>>,
}

impl Accesses {
    pub fn starting_now() -> Self {
        Self { started: now(), ..Self::default() }
    }

    pub fn add(&mut self, access: Access) {
        match access {
            Access::Read { path, .. } | Access::Listed { folder: path, .. }
                if self.has_written(path.as_ref()) => {}
            Access::Read { path, stamp, at } => {
                self.reads.entry(path.into()).or_default().push((stamp, at));
            }
            Access::Listed { folder, stamp, by_project } => {
                self.listings.entry(folder.into()).or_insert((stamp, false)).1 |= by_project;
            }
            Access::Wrote(path) => {
                // The same file may be watched by its real path.
                self.written.extend(real_path(path.as_ref()));
                self.written.insert(path.into());
            }
            Access::Imported(name) => drop(self.imports.insert(name)),
            Access::Spawned { parent, at } => self.spawns.entry(parent).or_default().push(at),
            Access::ProjectFolder(folder) => self.project_folders.push(folder.into()),
            Access::ImportFolder(_) => {}
        }
    }

    pub fn has_written(&self, path: &Path) -> bool {
        path.ancestors().any(|each| self.written.contains(each))
    }

    /// Like [`Self::has_written`], but also if the run has reached the file by another path.
    pub fn has_written_target(&self, path: &Path) -> bool {
        self.has_written(path) || real_path(path).is_some_and(|real| self.has_written(&real))
    }

    /// Whether the run has read a version of the file other than `current`.
    pub fn has_read_other_version(&self, path: &Path, current: Option<Stamp>) -> bool {
        self.reads.get(path).is_some_and(|reads| reads.iter().any(|(seen, _)| *seen != current))
    }

    /// Whether the run had started a program when a file changed at `time`.
    pub fn has_spawned_by(&self, time: f64) -> bool {
        self.spawns.values().flatten().any(|moment| moment.time <= time + FILE_CLOCK_LAG)
    }

    /// How long after each step that may have caused it the file changed, which it did at `time`.
    pub fn delays(&self, path: &Path, time: f64) -> Vec<Delay> {
        let is_earlier = |moment: &&Moment| moment.time <= time + FILE_CLOCK_LAG;
        let start = Moment { time: self.started, test: String::new() };
        let reads = self.reads.get(path).into_iter().flatten().map(|(_, moment)| moment);
        let spawns = self.spawns.values().filter_map(|moments| moments.iter().rfind(is_earlier));
        (spawns.map(|moment| (Cause::Spawn, moment)))
            .chain([(Cause::Other, reads.rev().find(is_earlier).unwrap_or(&start))])
            .map(|(cause, at)| Delay { cause, test: at.test.clone(), seconds: time - at.time })
            .collect()
    }
}

/// The file itself need not exist.
fn real_path(path: &Path) -> Option<PathBuf> {
    let through_folder = || Some(dunce::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
    dunce::canonicalize(path).ok().or_else(through_folder)
}
