//! Which of a project's files its nodes get.

use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};

/// Folders of version control and of caches, which no node needs.
const LEFT_OUT: [&str; 5] = [".git", ".hg", "__pycache__", ".pytest_cache", ".pytest_warden"];

/// Whether the folder is a virtual environment, or conda's.
pub fn is_environment(folder: &Path) -> bool {
    ["pyvenv.cfg", "conda-meta"].iter().any(|name| folder.join(name).exists())
}

/// Lists the paths that git would not ignore, with hidden files and empty folders. Virtual
/// environments are left out.
pub fn project_files(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    // Ignore files above the repository, or above a project without one, belong to other projects.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let is_wanted = |entry: &DirEntry| {
        !is_environment(entry.path()) && !LEFT_OUT.iter().any(|name| entry.file_name() == *name)
    };
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).ignore(false).follow_links(true).filter_entry(is_wanted);
    walk.parents(in_repository).require_git(in_repository).git_global(false);
    walk.build().skip(1).flatten().map(DirEntry::into_path)
}
