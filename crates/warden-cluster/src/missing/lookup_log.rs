//! In a node's worker: logging what the tests look for and do not get.
//!
//! The file system is asked from here and not from Python, where a test's patches would see it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Component, Path, PathBuf};

use crate::files::name::{Name, path_from};
use crate::missing::placeholders;

/// The first byte of a record. A name and a zero byte follow.
pub(crate) const WITHHELD: u8 = b'w';
pub(crate) const PATH: u8 = b'p';
pub(crate) const MODULE: u8 = b'm';

/// What these hold describes a machine, and differs on each.
const SYSTEM: [&str; 3] = ["/proc", "/sys", "/dev"];

/// Appends each lookup to the file that all of a node's workers share, once.
pub struct LookupLog {
    file: PathBuf,
    /// The folder that stands for the root of the controller's file system.
    mirror: PathBuf,
    /// The node's rootdir, which lies in the mirror.
    root: PathBuf,
    logged: HashSet<Vec<u8>>,
}

impl LookupLog {
    pub fn new(file: PathBuf, mirror: PathBuf, root: PathBuf) -> Self {
        Self { file, mirror, root, logged: HashSet::new() }
    }

    /// Python is about to open a file in a way that depends on its contents.
    pub fn need_contents(&mut self, path: &[u8]) {
        let path = path_from(path);
        if is_placeholder(&path)
            && let (Ok(real), Ok(root)) = (path.canonicalize(), self.root.canonicalize())
            && let Ok(inside) = real.strip_prefix(root)
        {
            self.append(WITHHELD, &Name::of(inside).0);
        }
    }

    /// Python is about to create or truncate a file. A placeholder is removed first, because new
    /// contents that begin with zeros would pass for an addition to it.
    pub fn overwrite(path: &[u8]) {
        let path = path_from(path);
        if is_placeholder(&path) && !path.is_symlink() {
            let _ = fs::remove_file(path);
        }
    }

    /// The project's code is about to open a file or list a folder.
    pub fn need_path(&mut self, path: &[u8]) {
        let Ok(path) = normalized(&path_from(path)) else { return };
        // A folder above the rootdir exists, but has only the way to the rootdir in it.
        let is_above_root =
            path != self.root && self.root.starts_with(&path) && path.starts_with(&self.mirror);
        if (path.exists() && !is_above_root) || SYSTEM.iter().any(|top| path.starts_with(top)) {
            return;
        }
        let on_controller = match path.strip_prefix(&self.mirror) {
            Ok(inside) => Path::new(path::MAIN_SEPARATOR_STR).join(inside),
            Err(_) => path,
        };
        self.append(PATH, on_controller.as_os_str().as_encoded_bytes());
    }

    /// The project's code has asked for a top-level module that this node lacks.
    pub fn need_module(&mut self, name: &str) {
        self.append(MODULE, name.as_bytes());
    }

    fn append(&mut self, kind: u8, name: &[u8]) {
        let record = [&[kind], name, &[0]].concat();
        if name.contains(&0) || self.logged.contains(&record) {
            return;
        }
        // The file does not stay open, because tests count descriptors. An error must not reach
        // the test, whose own call is about to meet the same shortage.
        let file = File::options().append(true).open(&self.file);
        if file.and_then(|mut file| file.write_all(&record)).is_ok() {
            self.logged.insert(record);
        }
    }
}

fn is_placeholder(path: &Path) -> bool {
    let modified = fs::metadata(path).and_then(|file| file.modified());
    modified.is_ok_and(|time| time == placeholders::modified())
}

/// The absolute path without `..`. It need not exist, so links are not followed.
fn normalized(path: &Path) -> io::Result<PathBuf> {
    let mut result = PathBuf::new();
    for part in path::absolute(path)?.components() {
        match part {
            Component::ParentDir => drop(result.pop()),
            part => result.push(part),
        }
    }
    Ok(result)
}
