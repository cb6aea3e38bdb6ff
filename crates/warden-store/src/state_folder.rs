//! The folder in which runs leave what later runs use, by default `.pytest_warden`.

use std::path::Path;
use std::{fs, io};

/// Creates the folder if it is missing. Git ignores it, unless it is one of the user's own.
pub fn create(folder: &Path) -> io::Result<()> {
    let is_ours = !folder.exists() || folder.ends_with(".pytest_warden");
    fs::create_dir_all(folder)?;
    if is_ours && !folder.join(".gitignore").exists() {
        fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(())
}
