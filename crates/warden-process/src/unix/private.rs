//! Folders and files that only this process's user can open, whatever the umask.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::unistd::geteuid;

/// Creates one folder. Fails if `path` exists.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// Opens a file for writing at its start, and creates it if it is missing.
///
/// A file that exists keeps its content, and is made private too. A pipe or a device is left as it is.
pub fn open_file(path: &Path) -> io::Result<File> {
    let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let found = file.metadata()?;
    if found.is_file() && found.mode() & 0o077 != 0 {
        let changed = file.set_permissions(Permissions::from_mode(0o600));
        // With a file of our own, a refusal means that the file system has no permissions.
        if changed.is_err() && found.uid() != geteuid().as_raw() {
            let problem = "the file belongs to another user, so it cannot be made private";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, problem));
        }
    }
    Ok(file)
}
