//! The file in which each process of a run says what it is about to read or write.
//!
//! A host follows the log to know what to watch. A shard reads it at the end, for its inventory.
//!
//! Python's audit events come before the access itself. So a write is in the log before the host
//! can see its effect, and a read has the stamp of a version that is no newer than the one read.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::names::{is_code, is_never_watched, source_of_bytecode, without_parent_steps};
use crate::stamp::{Stamp, now};

/// When something happened in a run, and in which test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Moment {
    pub time: f64,
    /// Empty outside the tests.
    pub test: String,
}

impl Moment {
    fn now() -> Self {
        Self { time: now(), test: std::env::var("PYTEST_CURRENT_TEST").unwrap_or_default() }
    }
}

/// One record of the log. Paths are absolute.
#[derive(Debug, Serialize, Deserialize)]
pub enum Access {
    /// `stamp` is `None` if the file is missing.
    Read { path: OsString, stamp: Option<Stamp>, at: Moment },
    /// `by_project` is false when pytest looks for tests, or Python for modules.
    Listed { folder: OsString, stamp: Option<Stamp>, by_project: bool },
    /// For a folder, this covers everything in it.
    Wrote(OsString),
    /// The last part of the name of a module that was imported, or looked for in vain.
    Imported(String),
    /// The process `parent` has started a program, whose own accesses are not logged.
    Spawned { parent: u32, at: Moment },
    /// A folder that has some of the project's code.
    ProjectFolder(OsString),
    /// A folder on `sys.path`, other than the standard library.
    ImportFolder(OsString),
}

/// Appends one process's accesses to the log, leaving out repeats.
///
/// The log is opened for each record, because a test may count or close the open descriptors.
#[derive(Default)]
pub struct AccessLogWriter {
    log: PathBuf,
    read: HashMap<PathBuf, Option<Stamp>>,
    listed: HashSet<(PathBuf, bool)>,
    written: HashSet<PathBuf>,
    imported: HashSet<String>,
}

impl AccessLogWriter {
    pub fn new(log: PathBuf) -> Self {
        Self { log, ..Self::default() }
    }

    pub fn read(&mut self, path: &Path) {
        // Python opens only the bytecode of a module whose source has not changed.
        let source = source_of_bytecode(path);
        let Some(path) = self.watchable(source.as_deref().unwrap_or(path)) else { return };
        let stamp = Stamp::of_file(&path);
        if self.read.insert(path.clone(), stamp) != Some(stamp) {
            self.append(&Access::Read { path: path.into(), stamp, at: Moment::now() });
        }
    }

    pub fn listed(&mut self, folder: &Path, by_project: bool) {
        let Some(folder) = self.watchable(folder) else { return };
        if self.listed.insert((folder.clone(), by_project)) {
            let stamp = Stamp::of_folder(&folder);
            self.append(&Access::Listed { folder: folder.into(), stamp, by_project });
        }
    }

    pub fn wrote(&mut self, path: &Path) {
        if let Some(path) = self.watchable(path) {
            self.written.insert(path.clone());
            self.append(&Access::Wrote(path.into()));
        }
    }

    /// For an operation such as `mkdir` or `chmod`, which leaves an existing folder's files alone.
    pub fn touched(&mut self, path: &Path) {
        if !path.is_dir() {
            self.wrote(path);
        }
    }

    pub fn imported(&mut self, module: &str) {
        let name = module.rsplit('.').next().unwrap_or(module);
        if self.imported.insert(name.to_owned()) {
            self.append(&Access::Imported(name.to_owned()));
        }
    }

    /// Scripts among the program's arguments count as read.
    pub fn spawned(&mut self, arguments: &[PathBuf]) {
        let is_script = |path: &&PathBuf| is_code(path) || starts_with_shebang(path);
        arguments.iter().filter(is_script).for_each(|script| self.read(script));
        self.append(&Access::Spawned { parent: std::process::id(), at: Moment::now() });
    }

    pub fn project_folder(&self, folder: PathBuf) {
        self.append(&Access::ProjectFolder(folder.into()));
    }

    pub fn import_folder(&self, folder: &Path) {
        if let Ok(folder) = std::path::absolute(folder) {
            self.append(&Access::ImportFolder(folder.into()));
        }
    }

    /// The absolute path, unless it is of no interest or this process has written it.
    fn watchable(&self, path: &Path) -> Option<PathBuf> {
        let path = without_parent_steps(std::path::absolute(path).ok()?);
        let is_own = path.ancestors().any(|each| self.written.contains(each));
        (!is_own && !is_never_watched(&path)).then_some(path)
    }

    fn append(&self, access: &Access) {
        // Each record ends with its only zero byte. An error must not fail the test that caused it.
        if let Ok(bytes) = postcard::to_stdvec_cobs(access)
            && let Ok(mut log) = File::options().append(true).open(&self.log)
        {
            let _ = log.write_all(&bytes);
        }
    }
}

fn starts_with_shebang(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"#!"
}

/// Follows the log of one run as it grows.
pub struct AccessLogReader {
    log: File,
    /// The start of a record that is still being written.
    unread: Vec<u8>,
}

impl AccessLogReader {
    /// Makes an empty log.
    pub fn create(path: &Path) -> io::Result<Self> {
        File::create(path)?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { log: File::open(path)?, unread: Vec::new() })
    }

    /// The records since the last call.
    pub fn read_more(&mut self) -> Vec<Access> {
        let _ = self.log.read_to_end(&mut self.unread);
        let whole = self.unread.iter().rposition(|&byte| byte == 0).map_or(0, |last| last + 1);
        let mut records: Vec<u8> = self.unread.drain(..whole).collect();
        let records = records.split_inclusive_mut(|&byte| byte == 0);
        records.filter_map(|record| postcard::from_bytes_cobs(record).ok()).collect()
    }
}
