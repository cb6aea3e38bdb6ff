//! Listing the project's files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::{DirEntry, WalkBuilder};
use warden_store::names::is_environment;

use warden_store::names::{file_name, is_hidden, is_never_watched};
use warden_store::stamp::Stamp;

const DEPENDENCY_FOLDERS: [&str; 2] = ["node_modules", "site-packages"];

/// What is under some roots, apart from hidden entries, environments and what git would ignore.
#[derive(Default)]
pub struct Tree {
    pub files: HashMap<PathBuf, Stamp>,
    pub folders: Vec<PathBuf>,
}

impl Tree {
    pub fn scan(roots: &[PathBuf]) -> Self {
        let mut tree = Self::default();
        for entry in roots.iter().flat_map(|root| walk(root)) {
            if is_folder(&entry) {
                tree.folders.push(entry.into_path());
            } else if let Some(stamp) = Stamp::of_file(entry.path()) {
                tree.files.insert(entry.into_path(), stamp);
            }
        }
        tree
    }
}

fn walk(root: &Path) -> impl Iterator<Item = DirEntry> {
    WalkBuilder::new(root)
        .hidden(false)
        .parents(false)
        .require_git(false)
        .git_global(false)
        .follow_links(true)
        .filter_entry(belongs_to_project)
        .build()
        .flatten()
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn belongs_to_project(entry: &DirEntry) -> bool {
    let (path, name) = (entry.path(), file_name(entry.path()));
    let has_dependencies = || DEPENDENCY_FOLDERS.contains(&name) || is_environment(path);
    !(is_hidden(path)
        || is_never_watched(name.as_ref())
        || (is_folder(entry) && has_dependencies()))
}
