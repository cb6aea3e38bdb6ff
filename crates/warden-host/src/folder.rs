//! Temporary folders that other local users cannot enter.

use std::path::{Path, PathBuf};
use std::{env, fs, io, mem};

use warden_process::private;

use crate::random_token;

/// A new temporary folder. It protects whatever is put in it, and dropping the value removes it.
pub struct PrivateFolder(PathBuf);

impl PrivateFolder {
    pub fn new() -> io::Result<Self> {
        Self::new_in(&env::temp_dir())
    }

    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let name = format!("pytest-warden-{}", &random_token()?[..12]);
        let path = std::path::absolute(parent.join(name))?;
        private::create_folder(&path)?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Leaves the folder's removal to the caller.
    pub fn keep(self) -> PathBuf {
        mem::take(&mut mem::ManuallyDrop::new(self).0)
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_goes_with_its_content_unless_it_is_kept() {
        let folder = PrivateFolder::new().unwrap();
        let file = PrivateFolder::new_in(folder.path()).unwrap().keep().join("file");
        io::Write::write_all(&mut private::open_file(&file).unwrap(), b"content").unwrap();
        // A second opening loses nothing, because every process of a run opens the debug log.
        private::open_file(&file).unwrap();
        assert_eq!(fs::read(&file).unwrap(), b"content");
        let path = folder.path().to_owned();
        drop(folder);
        assert!(!path.exists());
    }
}
