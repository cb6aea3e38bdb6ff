//! Finds a project's files, and gives them names that are the same on every machine.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use ignore::{DirEntry, WalkBuilder};
use warden_core::shard::files::is_source;

/// Compilers and installers put paths and times into these, so that two builds of one source differ.
const BUILT_EXTENSIONS: [&str; 12] =
    ["pyc", "so", "pyd", "dll", "dylib", "o", "a", "exe", "whl", "pth", "egg-info", "dist-info"];
const TOOL_FOLDERS: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];

/// The path without links. Of a path that is gone, the part that is left is resolved.
pub fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    })
}

pub fn name_below(folder: &Path, path: &Path) -> Option<String> {
    let parts = path.strip_prefix(folder).ok()?.iter().map(|part| part.to_string_lossy());
    Some(parts.collect::<Vec<_>>().join("/"))
}

/// A name such as `../data/a.json`. `None` for the system's files, which share no folder with `root`.
pub fn name_beside(root: &Path, path: &Path) -> Option<String> {
    let (levels, shared) = root.ancestors().enumerate().find(|(_, up)| path.starts_with(up))?;
    let is_named = shared.components().any(|part| matches!(part, Component::Normal(_)));
    let name = name_below(shared, path).filter(|name| is_named && !is_machine_specific(name))?;
    Some("../".repeat(levels) + &name)
}

pub fn is_log(name: &str) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension == "log")
        || name.rsplit('/').next().is_some_and(|base| base.starts_with("warden-shard-"))
}

/// Whether the name is, or leads through, something hidden, built or kept by a tool.
pub fn is_machine_specific(name: &str) -> bool {
    name.split('/').any(|part| {
        (part.starts_with('.') && !is_source(part))
            || TOOL_FOLDERS.contains(&part)
            || part.rsplit_once('.').is_some_and(|(_, end)| BUILT_EXTENSIONS.contains(&end))
    })
}

/// The files below `root` that git tracks. Empty where git or a repository is missing.
pub fn tracked_files(root: &Path) -> BTreeSet<String> {
    let mut git = Command::new("git");
    git.args(["ls-files", "-z", "--recurse-submodules"]).current_dir(root).stdin(Stdio::null());
    let Some(output) = git.output().ok().filter(|output| output.status.success()) else {
        return BTreeSet::new();
    };
    let names = String::from_utf8_lossy(&output.stdout);
    names.split_terminator('\0').map(String::from).collect()
}

/// The files below `root`, except those that its `.gitignore` files name and those of tools.
pub fn project_files(root: &Path) -> impl Iterator<Item = String> {
    let is_build = |entry: &DirEntry| {
        entry.depth() == 1 && ["build", "dist"].iter().any(|name| entry.file_name() == *name)
    };
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(false).git_ignore(true).require_git(false);
    // A rootdir of `/` must not lead into `/proc`.
    walk.same_file_system(true);
    walk.filter_entry(move |entry| !is_build(entry) && !is_tools(entry));
    files(&walk).filter_map(move |path| name_below(root, &path))
}

/// The files of a package or module, except those below the folder `skipped`.
pub fn package_files(package: &Path, skipped: &Path) -> Vec<PathBuf> {
    let skipped = skipped.to_owned();
    let mut walk = WalkBuilder::new(package);
    walk.standard_filters(false);
    walk.filter_entry(move |entry| entry.path() != skipped && !is_tools(entry));
    files(&walk).collect()
}

fn files(walk: &WalkBuilder) -> impl Iterator<Item = PathBuf> + use<> {
    walk.build().flatten().filter(|entry| !is_folder(entry)).map(DirEntry::into_path)
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn is_tools(entry: &DirEntry) -> bool {
    is_machine_specific(&entry.file_name().to_string_lossy())
        || (is_folder(entry) && crate::names::is_tool_folder(entry.path()))
}
