//! The files that workers open. Each is logged at once, so that a killed worker loses none.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::digest::{Stamp, stamp};
use super::walk::resolve;

/// What a worker does with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    /// The folder is on `sys.path`.
    ImportFrom,
}

/// A line of the log. The stamp is the file's at the time of a read.
type Record = (Access, String, Option<Stamp>);

/// One worker's end of a log to which all workers append.
pub struct AccessLog {
    file: PathBuf,
    logged: HashSet<(Access, PathBuf)>,
}

impl AccessLog {
    pub fn new(file: PathBuf) -> Self {
        Self { file, logged: HashSet::new() }
    }

    /// Call this before the access. If the log cannot be written, the next call tries again.
    pub fn record(&mut self, access: Access, path: &Path) {
        let Ok(path) = path::absolute(path) else { return };
        let key = (access, path);
        if self.logged.contains(&key) {
            return;
        }
        let stamp = stamp(&key.1);
        if access == Access::Read && stamp.is_none() {
            return;
        }
        if self.append(&(access, key.1.to_string_lossy().into_owned(), stamp)).is_ok() {
            self.logged.insert(key);
        }
    }

    fn append(&self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        // Opened each time, because a test may close or count the worker's descriptors.
        File::options().create(true).append(true).open(&self.file)?.write_all(&line)
    }
}

/// What the workers have done with one file.
#[derive(Clone, Copy, Default)]
pub struct FileAccess {
    pub first_read: Option<Stamp>,
    pub is_written: bool,
}

/// The whole log, with links among the folders resolved.
#[derive(Default)]
pub struct Accesses {
    pub files: BTreeMap<PathBuf, FileAccess>,
    pub import_path: Vec<PathBuf>,
}

impl Accesses {
    pub fn read(log: &Path) -> io::Result<Self> {
        let text = match fs::read(log) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other?,
        };
        let (mut all, mut folders) = (Self::default(), HashMap::new());
        let lines = text.split(|&byte| byte == b'\n');
        for (access, path, stamp) in lines.flat_map(serde_json::from_slice::<Record>) {
            let path = Path::new(&path);
            if access == Access::ImportFrom {
                let folder = resolve(path);
                if !all.import_path.contains(&folder) {
                    all.import_path.push(folder);
                }
            } else if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
                let folder = folders.entry(folder.to_owned()).or_insert_with(|| resolve(folder));
                let file = all.files.entry(folder.join(name)).or_default();
                match access {
                    Access::Read => file.first_read = file.first_read.or(stamp),
                    _ => file.is_written = true,
                }
            }
        }
        Ok(all)
    }
}
