//! Copies of files from before a test changed them, so that the change can be undone.
//!
//! A journal is a folder, so that it outlasts a process that is killed. Several processes can share one.
//!
//! Undoing must never cost a user a file. So it destroys only what was made after the journal, or
//! has a copy in the journal. An older file may have been moved to its place by any program.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const LIST: &str = "list";
/// An empty file that is made before the first change, and so tells the journal's age.
const BEGUN: &str = "begun";
/// The identities of the files that have a copy.
const COPIED: &str = "copied";
/// Exists if a copy has failed. A new file may then hold the only copy of the old one's data.
const INCOMPLETE: &str = "incomplete";
/// Nothing larger is copied, and so nothing larger is restored.
const MOST_BYTES: u64 = 256 << 20;

/// The name of a path's copy. Where there is no copy, the path did not exist.
fn copy_of(journal: &Path, path: &Path) -> PathBuf {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let mut hasher = DefaultHasher::new();
    path.hash(&mut hasher);
    journal.join(format!("{:016x}", hasher.finish()))
}

/// Call this before `path` is changed. Only the first call for a path has an effect.
pub fn protect(journal: &Path, path: &Path) -> io::Result<()> {
    let copy = copy_of(journal, path);
    match File::create_new(copy.with_extension("seen")) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(()),
        result => result?,
    };
    append(&journal.join(BEGUN), &[])?;
    let mut copied = Vec::new();
    let result = match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        _ => copy_tree(path, &copy, &mut { MOST_BYTES }, &mut copied),
    };
    if result.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::Unsupported) {
        fs::write(journal.join(INCOMPLETE), path.as_os_str().as_encoded_bytes())?;
    }
    result?;
    append(&journal.join(COPIED), copied.as_flattened())?;
    // Listed last, so that a path whose copy has failed is left as it is.
    append(
        &journal.join(LIST),
        &postcard::to_stdvec_cobs(path.as_os_str()).map_err(io::Error::other)?,
    )
}

fn append(file: &Path, bytes: &[u8]) -> io::Result<()> {
    File::options().append(true).create(true).open(file)?.write_all(bytes)
}

/// What stays the same when a file is moved.
type Identity = [u8; 16];

fn identity(file: &Metadata) -> Identity {
    #[cfg(unix)]
    let number = {
        use std::os::unix::fs::MetadataExt;
        u128::from(file.dev()) << 64 | u128::from(file.ino())
    };
    #[cfg(not(unix))]
    let number = birth(file).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
    number.to_le_bytes()
}

/// Some file systems do not record a file's birth.
fn birth(file: &Metadata) -> SystemTime {
    file.created().or_else(|_| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Tells which files may be destroyed.
struct Expendable {
    born_since: SystemTime,
    copied: HashSet<Identity>,
}

impl Expendable {
    fn of(journal: &Path) -> io::Result<Self> {
        let copied = fs::read(journal.join(COPIED))?.as_chunks().0.iter().copied().collect();
        Ok(Self { born_since: birth(&journal.join(BEGUN).metadata()?), copied })
    }

    fn check(&self, path: &Path) -> io::Result<()> {
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        if found.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| self.check(&entry?.path()))
        } else if birth(&found) >= self.born_since || self.copied.contains(&identity(&found)) {
            Ok(())
        } else {
            Err(io::Error::other("a file that has no copy was moved here"))
        }
    }
}

/// The protected paths in order, each with its copy if it existed.
pub fn entries(journal: &Path) -> Vec<(PathBuf, Option<PathBuf>)> {
    let mut list = fs::read(journal.join(LIST)).unwrap_or_default();
    let paths = list.split_inclusive_mut(|&byte| byte == 0);
    let paths = paths.filter_map(|it| postcard::from_bytes_cobs::<OsString>(it).ok());
    let with_copy = |path: PathBuf| {
        let copy = Some(copy_of(journal, &path)).filter(|copy| copy.symlink_metadata().is_ok());
        (path, copy)
    };
    paths.map(PathBuf::from).map(with_copy).collect()
}

/// Puts `only` back as it was, or else every path. Goes on after an error, and returns the first.
pub fn undo(journal: &Path, only: Option<&Path>) -> io::Result<()> {
    let entries = entries(journal);
    if entries.is_empty() {
        return Ok(());
    }
    let expendable = Expendable::of(journal)?;
    let uncopied = fs::read(journal.join(INCOMPLETE)).ok();
    let restore = |(path, copy): (PathBuf, Option<PathBuf>)| {
        let named = |error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
        if let Some(uncopied) = uncopied.as_deref().filter(|_| copy.is_none() && path.exists()) {
            let uncopied = String::from_utf8_lossy(uncopied);
            return Err(named(io::Error::other(format!("it may hold the data of {uncopied}"))));
        }
        expendable.check(&path).map_err(named)?;
        // A file is overwritten, so that its links and owner stay.
        let is_file = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_file());
        if !(is_file(&path) && copy.as_deref().is_some_and(is_file)) {
            remove(&path).map_err(named)?;
        }
        copy.map_or(Ok(()), |copy| copy_tree(&copy, &path, &mut { u64::MAX }, &mut Vec::new()))
            .map_err(named)
    };
    let chosen = entries.into_iter().rev().filter(|(path, _)| only.is_none_or(|only| only == path));
    chosen.map(restore).fold(Ok(()), Result::and)
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn copy_tree(from: &Path, to: &Path, room: &mut u64, copied: &mut Vec<Identity>) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    *room = room.checked_sub(found.len()).ok_or(io::ErrorKind::FileTooLarge)?;
    copied.push(identity(&found));
    to.parent().map(fs::create_dir_all).transpose()?;
    if found.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_tree(&from.join(&name), &to.join(&name), room, copied)?;
        }
        return fs::set_permissions(to, found.permissions());
    }
    #[cfg(unix)]
    if found.is_symlink() {
        return std::os::unix::fs::symlink(from.read_link()?, to);
    }
    if !found.is_file() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    fs::copy(from, to)?;
    // A file that cannot be written to keeps the time of the copy.
    let _ = File::options().write(true).open(to).and_then(|it| it.set_modified(found.modified()?));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_written_made_and_removed_is_put_back() {
        let (journal, project) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let [file, folder, inner, new] =
            ["file", "folder", "folder/inner", "new"].map(|it| project.path().join(it));
        fs::create_dir(&folder).unwrap();
        fs::write(&file, "old").unwrap();
        fs::write(&inner, "old").unwrap();
        for path in [&file, &file, &inner, &new] {
            protect(journal.path(), path).unwrap();
            fs::write(path, "new").unwrap();
        }
        protect(journal.path(), &folder).unwrap();
        fs::remove_dir_all(&folder).unwrap();

        undo(journal.path(), Some(&file)).unwrap();
        assert_eq!((fs::read_to_string(&file).unwrap().as_str(), new.exists()), ("old", true));
        undo(journal.path(), None).unwrap();
        assert_eq!((fs::read_to_string(&inner).unwrap().as_str(), new.exists()), ("old", false));
    }
}
