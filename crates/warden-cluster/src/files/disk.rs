//! File operations that both the controller and the nodes need.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::SystemTime;

/// The most bytes that go to a node, and the most that come back from one.
pub(crate) const MAX_BYTES: u64 = 512 << 20;

/// What changes about a file when it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub size: u64,
    pub modified: Option<SystemTime>,
    /// The inode and its time of change, which a program cannot set back.
    inode: (u64, i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = {
            use std::os::unix::fs::MetadataExt;
            (file.ino(), file.ctime(), file.ctime_nsec())
        };
        #[cfg(not(unix))]
        let inode = (0, 0, 0);
        Self { size: file.len(), modified: file.modified().ok(), inode }
    }
}

/// The permission bits, without setuid and the like.
pub(crate) fn mode_of(file: &Metadata) -> u32 {
    #[cfg(unix)]
    return std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o777;
    #[cfg(not(unix))]
    return if file.permissions().readonly() { 0o444 } else { 0o644 };
}

pub(crate) fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode & 0o777);
    #[cfg(not(unix))]
    let permissions = {
        let mut permissions = file.metadata()?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        permissions
    };
    file.set_permissions(permissions)
}

pub(crate) fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(windows)]
    return if link.with_file_name(target).is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    };
}

/// Whether both are regular files with the same bytes.
pub(crate) fn are_equal(one: &Path, other: &Path) -> bool {
    let size = |path| fs::metadata(path).ok().filter(Metadata::is_file).map(|file| file.len());
    let compare = || -> io::Result<bool> {
        let (mut one, mut other) =
            (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
        loop {
            let (left, right) = (one.fill_buf()?, other.fill_buf()?);
            let common = left.len().min(right.len());
            if common == 0 || left[..common] != right[..common] {
                return Ok(left.is_empty() && right.is_empty());
            }
            one.consume(common);
            other.consume(common);
        }
    };
    size(one).is_some() && size(one) == size(other) && compare().unwrap_or(false)
}

/// Adds the path to an error, because the system's message lacks it.
pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
