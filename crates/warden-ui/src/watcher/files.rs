//! The last seen version of everything that is watched, and what has changed since.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::accesses::Accesses;
use super::listing::Listing;
use super::tree::Tree;
use warden_store::names::{file_name, is_code, is_loaded_by_pytest};
use warden_store::stamp::Stamp;

/// What a file's past says about who changes it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Past {
    /// The file is as it was when watching began, but no run of every test has ended yet.
    Original,
    /// A run of every test has left the file alone, which shows that it is no output.
    Stable,
    #[default]
    Unknown,
}

/// One watched file.
#[derive(Default)]
struct File {
    /// `None` for a missing file that a run has looked for.
    stamp: Option<Stamp>,
    /// Of the content, for the project's code.
    checksum: Option<u32>,
    is_in_tree: bool,
    /// Whether a run has read the file. Such a file is watched wherever it lies.
    is_input: bool,
    past: Past,
    has_changed_in_run: bool,
}

/// How a path has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ChangeKind {
    New,
    /// The content is known to be as before.
    SameContent,
    /// The first change to a file that nothing yet shows to be an input or an output.
    First,
    #[default]
    Other,
}

/// A file or folder that has appeared, changed or gone.
#[derive(Debug, Default)]
pub struct Change {
    /// `None` if the path is not a file now.
    pub stamp: Option<Stamp>,
    pub kind: ChangeKind,
    pub is_input: bool,
    /// Whether the path is of a kind that the tests use, even if no run was seen to read it.
    pub is_likely_input: bool,
}

/// The project's tree, and the files and folders that runs have read.
#[derive(Default)]
pub struct WatchedFiles {
    roots: Vec<PathBuf>,
    files: HashMap<PathBuf, File>,
    listings: HashMap<PathBuf, Listing>,
    imports: HashSet<String>,
}

impl WatchedFiles {
    /// Watches the tree under `root` too, unless it is part of one that is watched already.
    pub fn add_root(&mut self, root: &Path) {
        if self.is_under_root(root) {
            return;
        }
        self.roots.push(root.to_owned());
        for (path, stamp) in Tree::scan(&[root.to_owned()]).files {
            let (stamp, checksum) = (Some(stamp), checksum(&path));
            let file = File { stamp, checksum, past: Past::Original, ..File::default() };
            self.files.entry(path).or_insert(file);
        }
    }

    fn is_under_root(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
    }

    /// Watches what a run has read, from the versions that the run saw.
    pub fn add_inputs(&mut self, run: &Accesses) {
        for (path, reads) in &run.reads {
            if let Some(file) = self.files.get_mut(path) {
                file.is_input = true;
            } else {
                let stamp = reads[0].0;
                let has_changed_in_run = stamp.is_some_and(|it| it.changed >= run.started);
                let file = File { stamp, is_input: true, has_changed_in_run, ..File::default() };
                self.files.insert(path.clone(), file);
            }
        }
        for (folder, &(stamp, by_project)) in &run.listings {
            let listing = self.listings.entry(folder.clone());
            listing.or_insert_with(|| Listing::as_of(folder, stamp)).by_project |= by_project;
        }
        self.imports.extend(run.imports.iter().cloned());
        run.project_folders.iter().for_each(|folder| self.add_root(folder));
    }

    pub fn start_run(&mut self) {
        self.files.values_mut().for_each(|file| file.has_changed_in_run = false);
    }

    /// After a run of every test, what that run did not read is no longer an input.
    pub fn keep_only_inputs_of(&mut self, run: &Accesses) {
        self.files.retain(|path, file| {
            file.is_input = run.reads.contains_key(path);
            file.past = if file.has_changed_in_run { Past::Unknown } else { Past::Stable };
            file.is_input || file.is_in_tree
        });
        self.listings.retain(|folder, _| run.listings.contains_key(folder));
        self.imports.clone_from(&run.imports);
    }

    /// Returns the changes since the last call, and the tree's folders.
    ///
    /// Without `with_new`, new paths are left for a later call.
    pub fn scan(&mut self, with_new: bool) -> (BTreeMap<PathBuf, Change>, Vec<PathBuf>) {
        let mut tree = Tree::scan(&self.roots);
        let mut changes = BTreeMap::new();
        self.files.retain(|path, file| {
            let in_tree = tree.files.remove(path);
            file.is_in_tree = in_tree.is_some();
            let stamp = in_tree.or_else(|| Stamp::of_file(path));
            if stamp != file.stamp {
                changes.insert(path.clone(), file.update(path, stamp));
            }
            file.is_in_tree || file.is_input
        });
        if with_new {
            self.add_new_files(tree.files, &mut changes);
            self.add_listed_entries(&mut changes);
        }
        (changes, tree.folders)
    }

    fn add_new_files(&mut self, new: HashMap<PathBuf, Stamp>, to: &mut BTreeMap<PathBuf, Change>) {
        if new.is_empty() {
            return;
        }
        let kind =
            |path: &Path| (path.parent().map(Path::to_owned), path.extension().map(Into::into));
        let inputs =
            self.files.iter().filter(|(_, file)| file.is_input && !file.has_changed_in_run);
        let input_kinds: HashSet<(_, Option<PathBuf>)> =
            inputs.map(|(path, _)| kind(path)).collect();
        for (path, stamp) in new {
            let mut file = File { is_in_tree: true, ..File::default() };
            let mut change = file.update(&path, Some(stamp));
            // A plugin that collects one YAML file of a folder would collect a new one too.
            change.is_likely_input |= input_kinds.contains(&kind(&path));
            to.insert(path.clone(), change);
            self.files.insert(path, file);
        }
    }

    fn add_listed_entries(&mut self, to: &mut BTreeMap<PathBuf, Change>) {
        let mut entries = Vec::new();
        for (folder, listing) in &mut self.listings {
            let by_project = listing.by_project;
            entries.extend(listing.take_changes(folder).into_iter().map(|path| (path, by_project)));
        }
        for (path, by_project) in entries {
            let module = file_name(&path).split('.').next().unwrap_or_default();
            // Outside the project, a new entry is an installed package.
            if by_project
                || !self.is_under_root(&path)
                || is_loaded_by_pytest(&path)
                || self.imports.contains(module)
            {
                let kind = if path.exists() { ChangeKind::New } else { ChangeKind::Other };
                let change = Change { stamp: Stamp::of_file(&path), kind, ..Change::default() };
                to.entry(path).or_insert(change).is_likely_input = true;
            }
        }
    }
}

impl File {
    fn update(&mut self, path: &Path, stamp: Option<Stamp>) -> Change {
        let is_new = std::mem::replace(&mut self.stamp, stamp).is_none();
        let before = std::mem::replace(&mut self.checksum, checksum(path));
        self.has_changed_in_run = true;
        let kind = if is_new {
            ChangeKind::New
        } else if before.is_some() && before == self.checksum {
            ChangeKind::SameContent
        } else if self.past == Past::Original {
            self.past = Past::Unknown;
            ChangeKind::First
        } else {
            ChangeKind::Other
        };
        Change {
            stamp,
            kind,
            is_input: self.is_input,
            is_likely_input: is_code(path) || self.past == Past::Stable,
        }
    }
}

/// `None` for files other than code, which can be large.
fn checksum(path: &Path) -> Option<u32> {
    is_code(path).then(|| fs::read(path).ok())?.map(|content| crc32fast::hash(&content))
}
