//! Lists the code and data that a shard had, for its result file.
//!
//! The rootdir is listed before any of the project's code runs. At the end, a second look and the
//! workers' [access log](crate::access_log) show what the run read and generated, and where it imported from.

mod accesses;
mod digest;
mod import_path;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use warden_core::shard::files::{FileKind, FileState, ShardFiles, is_source, package};

use self::accesses::{Accesses, FileAccess};
use self::digest::digest;
use self::import_path::ImportPath;
use crate::access_log::AccessLogReader;
use crate::stamp::{self, Stamp};

/// The digest of a file whose contents, as the run read them, are gone.
const CHANGED: &str = "changed during the run";

/// The rootdir's files at the start of a shard.
pub struct Inventory {
    root: PathBuf,
    ignored: Gitignore,
    started: f64,
    has_git: bool,
    files: BTreeMap<String, (FileState, Stamp)>,
}

impl Inventory {
    /// `ignored` has patterns, in the syntax of `.gitignore`, for names to leave out.
    pub fn take(root: &Path, ignored: &[String]) -> Result<Self, ignore::Error> {
        let mut patterns = GitignoreBuilder::new("");
        for pattern in ignored {
            patterns.add_line(None, pattern)?;
        }
        let root = walk::resolve(root);
        let mut tracked = walk::tracked_files(&root);
        let mut inventory = Self {
            ignored: patterns.build()?,
            started: stamp::now(),
            has_git: !tracked.is_empty(),
            files: BTreeMap::new(),
            root,
        };
        for name in walk::project_files(&inventory.root.clone()) {
            let kind = match (inventory.has_git, is_source(&name)) {
                _ if tracked.remove(&name) => FileKind::Project,
                (false, true) => FileKind::Project,
                (true, true) => FileKind::Unknown,
                (false, false) if !walk::is_log(&name) => FileKind::Unknown,
                (_, false) => FileKind::Output,
            };
            inventory.add(name, kind);
        }
        for name in tracked {
            inventory.add(name, FileKind::Tracked);
        }
        Ok(inventory)
    }

    fn is_ignored(&self, name: &str) -> bool {
        self.ignored.matched_path_or_any_parents(name, false).is_ignore()
    }

    fn add(&mut self, name: String, kind: FileKind) {
        let path = &self.root.join(&name);
        // A link that git tracks decides which folder's files the tests get.
        let is_link = self.has_git && kind <= FileKind::Tracked && path.is_symlink();
        if !self.is_ignored(&name)
            && let Some(stamp) =
                Stamp::of_file(path).or_else(|| Stamp::of_folder(path).filter(|_| is_link))
        {
            self.files.insert(name, (FileState(digest(path), kind), stamp));
        }
    }

    /// The rootdir's files alone.
    pub fn files(&self) -> ShardFiles {
        let files = self.files.iter().map(|(name, (state, _))| (name.clone(), state.clone()));
        ShardFiles { has_git: self.has_git, files: files.collect(), ..ShardFiles::default() }
    }

    /// All files, once the run has ended. `python` has the interpreter's own folders.
    pub fn finish(&self, log: &mut AccessLogReader, python: &[PathBuf]) -> ShardFiles {
        let accesses = Accesses::load(log);
        let python: Vec<_> = python.iter().map(|folder| walk::resolve(folder)).collect();
        let folders = accesses.import_path.iter().filter(|folder| !self.has_listed(folder));
        let import_path = ImportPath::read(folders, &self.root, accesses.read.keys());
        let mut shard = self.files();
        let mut external = import_path.files();
        for path in accesses.read.keys().chain(&accesses.written) {
            let own_name = walk::name_below(&self.root, path);
            if own_name.as_ref().is_some_and(|name| self.files.contains_key(name)) {
                continue;
            }
            // The environment may lie in the rootdir, and the rootdir in a prefix such as `/usr`.
            let is_pythons = python.iter().any(|folder| {
                path.starts_with(folder) && !(own_name.is_some() && self.root.starts_with(folder))
            });
            if import_path.contains(path) {
                let name = import_path.name(path);
                shard.packages.extend(name.as_deref().and_then(package).map(String::from));
            } else if !is_pythons {
                let name = match own_name {
                    Some(name) => Some(name).filter(|name| !walk::is_machine_specific(name)),
                    None => walk::name_beside(&self.root, path),
                };
                external.extend(name.map(|name| (name, path.clone())));
            }
        }
        self.note_use_of_root(&accesses, &mut shard);
        for (name, path) in external.into_iter().filter(|(name, _)| !self.is_ignored(name)) {
            self.add_external(name, &path, accesses.of(&path), &mut shard);
        }
        shard.files.extend(import_path.libraries().filter(|(name, _)| !self.is_ignored(name)));
        shard.packages.extend(import_path.own_packages());
        shard
    }

    /// Whether the listing of the rootdir covers this folder.
    fn has_listed(&self, folder: &Path) -> bool {
        walk::name_below(&self.root, folder).is_some_and(|name| {
            let prefix = format!("{name}/");
            let next = self.files.range(prefix.clone()..).next();
            name.is_empty() || next.is_some_and(|(file, _)| file.starts_with(&prefix))
        })
    }

    fn note_use_of_root(&self, accesses: &Accesses, shard: &mut ShardFiles) {
        for (name, (state, at_start)) in &self.files {
            let path = self.root.join(name);
            let access = accesses.of(&path);
            let is_as_at_start = |stamp: Stamp| stamp.has_same_size_and_time(*at_start);
            let is_input = access.first_read.is_some_and(is_as_at_start);
            if is_input {
                shard.read.insert(name.clone());
            }
            if Stamp::of_file(&path).is_some_and(is_as_at_start) {
                continue;
            }
            // A test that only touches a tracked file must not excuse it from the comparison.
            let is_tracked = self.has_git && state.1 <= FileKind::Tracked;
            if is_tracked && digest(&path) == state.0 {
                continue;
            }
            // Child processes write unobserved, and so does the user's editor. An unobserved change
            // is taken for an edit if the run had read the file before, or if it is unused source.
            let is_generated = if is_input {
                access.is_written && digest(&path) != state.0
            } else {
                access.is_written || access.first_read.is_some() || !is_source(name)
            };
            if is_generated {
                shard.generated.insert(name.clone());
            }
        }
        // A file that is gone again may have been listed by a shard that ran at the same time.
        let written = accesses.written.iter().filter(|path| !self.has_listed(path));
        let written = written.filter_map(|path| walk::name_below(&self.root, path));
        let names: BTreeSet<_> = walk::project_files(&self.root).chain(written).collect();
        let is_new = |name: &String| !self.files.contains_key(name) && !self.is_ignored(name);
        shard.generated.extend(names.into_iter().filter(is_new));
    }

    /// Adds a file that was not listed at the start, unless the run has made it.
    fn add_external(&self, name: String, path: &Path, access: FileAccess, shard: &mut ShardFiles) {
        let Some(now) = Stamp::of_file(path) else { return };
        let is_old = |stamp: Stamp| !stamp.is_modified_since(self.started);
        if access.is_written || !is_old(access.first_read.unwrap_or(now)) {
            // A module in a temporary folder must not excuse an installed one of the same name.
            if !is_source(&name) {
                shard.generated.insert(name);
            }
            return;
        }
        if access.first_read.is_some() {
            shard.read.insert(name.clone());
        }
        let is_changed = access.first_read.is_some_and(|then| !then.has_same_size_and_time(now));
        let digest = if is_changed { CHANGED.into() } else { digest(path) };
        shard.files.insert(name, FileState(digest, FileKind::External));
    }
}
