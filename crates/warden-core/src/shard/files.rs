//! Decides whether two shards ran the same code and data.
//!
//! Each shard lists its files, including those that only another shard reads. Which of them must
//! agree is decided at the merge, when all shards' reads and writes are known.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Begins the name of a file that was found through the import path, wherever that lies.
pub const IMPORT_PATH: &str = "<sys.path>/";
const SOURCE_EXTENSIONS: [&str; 6] = ["py", "pyi", "pyx", "ini", "toml", "cfg"];

/// Whether the file is Python code or configuration.
pub fn is_source(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension))
}

/// The top-level package or module of a name on the import path.
pub fn package(name: &str) -> Option<&str> {
    name.strip_prefix(IMPORT_PATH)?.split(['/', '.']).next()
}

/// What is known of a file's part in the project, from the most certain to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileKind {
    /// Tracked by git or, without git, source. Every shard must have the same file.
    Project,
    /// Tracked by git, in a place that a shard without git does not list.
    Tracked,
    /// Possibly an input, which native code or a child process may read unobserved.
    Unknown,
    /// Probably an output. It counts only if a shard has read it.
    Output,
    /// Not listed by every shard, so that its absence says nothing.
    External,
    /// A package from an index. Its digest is its version.
    Library,
}

/// A file's digest and kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileState(pub String, pub FileKind);

/// The files that one shard had, by names that are the same on every machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShardFiles {
    pub has_git: bool,
    pub files: BTreeMap<String, FileState>,
    /// The files that the shard has read as they were at its start.
    pub read: BTreeSet<String>,
    /// The files that the shard has made or changed, and the folders that it has made.
    pub generated: BTreeSet<String>,
    /// The packages on the import path that the shard has used, or that are the project's own.
    pub packages: BTreeSet<String>,
}

/// What all shards together have done with the files.
#[derive(Default)]
pub struct FileUse<'a> {
    read: BTreeSet<&'a str>,
    generated: BTreeSet<&'a str>,
    packages: BTreeSet<&'a str>,
    merge_outputs: &'a [String],
}

impl<'a> FileUse<'a> {
    /// `merge_outputs` are the base names of the files that the merge writes. An earlier merge may
    /// have changed those between a shard and another's retry.
    pub fn new(shards: impl Iterator<Item = &'a ShardFiles>, merge_outputs: &'a [String]) -> Self {
        let mut all = Self { merge_outputs, ..Self::default() };
        for shard in shards {
            all.read.extend(shard.read.iter().map(String::as_str));
            all.generated.extend(shard.generated.iter().map(String::as_str));
            all.packages.extend(shard.packages.iter().map(String::as_str));
        }
        all
    }

    /// Whether the file is known to bear on the results.
    pub fn is_input(&self, name: &str) -> bool {
        is_source(name) || self.read.contains(name)
    }

    /// The names of the files in which two shards must not differ, but do.
    pub fn differences<'b>(&self, a: &'b ShardFiles, b: &'b ShardFiles) -> BTreeSet<&'b String> {
        let mut names = self.different_contents(a, b);
        for (ours, theirs) in [(a, b), (b, a)] {
            let lacking = ours.files.iter().filter(|(name, state)| {
                !theirs.files.contains_key(*name)
                    && self.must_exist(name, state.1, a.has_git && b.has_git)
                    && !self.is_generated(name)
            });
            names.extend(lacking.map(|(name, _)| name));
        }
        names
    }

    /// Like [`Self::differences`], among the files that both shards list.
    pub fn different_contents<'b>(
        &self,
        a: &'b ShardFiles,
        b: &ShardFiles,
    ) -> BTreeSet<&'b String> {
        let differing = a.files.iter().filter(|(name, ours)| {
            b.files.get(*name).is_some_and(|theirs| {
                ours.0 != theirs.0
                    && self.must_be_equal(name, ours.1.max(theirs.1))
                    && !self.is_generated(name)
            })
        });
        differing.map(|(name, _)| name).collect()
    }

    fn is_generated(&self, name: &str) -> bool {
        let base_name = name.rsplit('/').next().unwrap_or(name);
        let mut folders = name.match_indices('/').map(|(end, _)| &name[..end]);
        self.generated.contains(name)
            || folders.any(|folder| self.generated.contains(folder))
            || (!self.is_input(name) && self.merge_outputs.iter().any(|file| file == base_name))
    }

    fn must_be_equal(&self, name: &str, kind: FileKind) -> bool {
        let is_package_used = || package(name).is_some_and(|name| self.packages.contains(name));
        match kind {
            FileKind::Project | FileKind::Tracked | FileKind::Unknown => true,
            FileKind::Output => self.read.contains(name),
            FileKind::External => {
                self.read.contains(name) || (is_source(name) && is_package_used())
            }
            FileKind::Library => is_package_used(),
        }
    }

    fn must_exist(&self, name: &str, kind: FileKind, both_have_git: bool) -> bool {
        match kind {
            // A copy without git, such as a container's, often leaves documents out.
            FileKind::Project => both_have_git || self.is_input(name),
            FileKind::Tracked => both_have_git,
            FileKind::Unknown | FileKind::Output => self.read.contains(name),
            FileKind::External | FileKind::Library => false,
        }
    }
}
