//! Watches the project, and separates the user's saves from the file events that editors, git and
//! the tests themselves cause.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ignore::{DirEntry, WalkBuilder};
use notify::event::ModifyKind;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use warden_cluster::is_environment;

const CONFIGURATION_FILES: [&str; 9] = [
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
    ".coveragerc",
    ".env",
];
const IGNORED_FOLDERS: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];
/// The event for a file that a run wrote as it ended can arrive this long after the end.
const LATE_EVENT_WINDOW: Duration = Duration::from_millis(200);

pub fn is_configuration(path: &Path) -> bool {
    CONFIGURATION_FILES.iter().any(|name| path.ends_with(name))
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py") || is_configuration(path)
}

/// Excludes hidden entries, caches, virtual environments, and editors' swap and backup files.
fn should_watch(entry: &DirEntry) -> bool {
    let path = entry.path();
    let name = entry.file_name().to_string_lossy();
    if entry.file_type().is_some_and(|kind| kind.is_dir()) {
        !name.starts_with('.') && !IGNORED_FOLDERS.contains(&&*name) && !is_environment(path)
    } else {
        is_configuration(path) || !(name.starts_with(['.', '#']) || name.ends_with('~'))
    }
}

/// Whether an event may only mean that a file was read. Outside Linux, a read can be reported as a
/// change of metadata. On Linux such a change comes from `touch`, which should start a run.
fn is_read(kind: EventKind) -> bool {
    match kind {
        EventKind::Access(_) => true,
        EventKind::Modify(ModifyKind::Metadata(_)) => cfg!(not(target_os = "linux")),
        _ => false,
    }
}

/// Whether `path` is one of `paths`, or inside one of them.
fn is_within(path: &Path, paths: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().any(|ancestor| paths.contains(ancestor))
}

/// The checksum of a source file. Other files can be large and are not read, so theirs is constant.
fn checksum(path: &Path) -> u32 {
    let content = if is_code(path) { fs::read(path).unwrap_or_default() } else { Vec::new() };
    crc32fast::hash(&content)
}

/// The files and folders under `root` that are within `paths` and that git would not ignore.
///
/// The walk starts at `root` even for one file, so that every `.gitignore` on the way applies.
fn walk(root: &Path, paths: &BTreeSet<PathBuf>) -> impl Iterator<Item = PathBuf> {
    let ancestors: BTreeSet<_> =
        paths.iter().flat_map(|path| path.ancestors().map(Path::to_owned)).collect();
    let targets = paths.clone();
    WalkBuilder::new(root)
        .hidden(false)
        .parents(false)
        .require_git(false)
        .git_global(false)
        .follow_links(true)
        .filter_entry(move |entry| {
            let path = entry.path();
            (ancestors.contains(path) || is_within(path, &targets)) && should_watch(entry)
        })
        .build()
        .flatten()
        .map(DirEntry::into_path)
        .filter(|path| is_within(path, paths))
}

/// Tracks the project's files, and decides which file events were saves by the user.
pub struct Watcher {
    backend: RecommendedWatcher,
    roots: Vec<PathBuf>,
    /// Every watched file, with its last known [`checksum`].
    checksums: HashMap<PathBuf, u32>,
    /// Paths with an event that has not been examined yet.
    pending: BTreeSet<PathBuf>,
    /// The pending paths whose events came during a run, and so may have been caused by a test.
    pending_during_run: BTreeSet<PathBuf>,
    /// Source files that appeared during the current run. They are examined when the run ends,
    /// because a test may have created them and may still remove them.
    created_during_run: BTreeSet<PathBuf>,
    last_run_ended: Instant,
}

impl Watcher {
    /// Watches `root`. Another thread calls `on_event` with paths for [`Self::record_events`].
    pub fn start(
        root: &Path,
        on_event: impl Fn(Vec<PathBuf>) + Send + 'static,
    ) -> notify::Result<Self> {
        let backend = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if let Ok(event) = event
                && !is_read(event.kind)
            {
                on_event(event.paths);
            }
        })?;
        let mut watcher = Self {
            backend,
            roots: vec![root.to_owned()],
            checksums: HashMap::new(),
            pending: BTreeSet::new(),
            pending_during_run: BTreeSet::new(),
            created_during_run: BTreeSet::new(),
            last_run_ended: Instant::now(),
        };
        watcher.checksums = watcher.scan(&BTreeSet::from([root.to_owned()]))?;
        Ok(watcher)
    }

    /// Watches these folders too, unless they are inside a folder that is watched already.
    pub fn add_roots(&mut self, folders: &[PathBuf]) {
        for folder in folders {
            if !self.roots.iter().any(|root| folder.starts_with(root)) {
                self.roots.push(folder.clone());
                let found = self.scan(&BTreeSet::from([folder.clone()]));
                self.checksums.extend(found.unwrap_or_default());
            }
        }
    }

    /// Returns the checksums of the files within `paths`, and starts to watch the folders there.
    fn scan(&mut self, paths: &BTreeSet<PathBuf>) -> notify::Result<HashMap<PathBuf, u32>> {
        let mut found = HashMap::new();
        for path in self.roots.iter().flat_map(|root| walk(root, paths)) {
            if !path.is_dir() {
                let checksum = checksum(&path);
                found.insert(path, checksum);
            } else if let Err(error) = self.backend.watch(&path, RecursiveMode::NonRecursive)
                && matches!(error.kind, notify::ErrorKind::MaxFilesWatch)
            {
                return Err(error);
            }
        }
        Ok(found)
    }

    /// Queues `paths` for the next [`Self::take_saved`].
    pub fn record_events(&mut self, paths: Vec<PathBuf>, is_running: bool) {
        for path in paths {
            if is_running || self.last_run_ended.elapsed() < LATE_EVENT_WINDOW {
                self.pending_during_run.insert(path.clone());
            }
            self.pending.insert(path);
        }
    }

    /// Queues the source files that appeared during the run.
    pub fn record_run_end(&mut self) {
        self.last_run_ended = Instant::now();
        self.pending_during_run.extend(self.created_during_run.iter().cloned());
        self.pending.append(&mut self.created_during_run);
    }

    /// The files that the user has saved or removed since the last call, sorted.
    ///
    /// Between runs, every event counts. During a run, only a changed source file counts, and only
    /// if the run did not write it. Counting the run's own writes would rerun the tests for ever.
    pub fn take_saved(
        &mut self,
        is_running: bool,
        written_by_run: &BTreeSet<&Path>,
    ) -> Vec<PathBuf> {
        let pending = std::mem::take(&mut self.pending);
        let during_run = std::mem::take(&mut self.pending_during_run);
        if pending.is_empty() {
            return Vec::new();
        }
        let mut saved = Vec::new();
        for (path, after) in self.rescan(&pending) {
            let before = self.checksums.get(&path).copied();
            if is_running && before.is_none() && is_code(&path) {
                self.created_during_run.insert(path);
                continue;
            }
            let is_code_edit =
                is_code(&path) && before != after && !written_by_run.contains(&*path);
            let was_touched = before != after || pending.contains(&path);
            if is_code_edit || (was_touched && !is_within(&path, &during_run)) {
                saved.push(path.clone());
            }
            match after {
                Some(checksum) => self.checksums.insert(path, checksum),
                None => self.checksums.remove(&path),
            };
        }
        saved.sort();
        saved
    }

    /// Each file within `paths` with its new checksum, or with `None` if the file is gone.
    fn rescan(&mut self, paths: &BTreeSet<PathBuf>) -> Vec<(PathBuf, Option<u32>)> {
        let found = self.scan(paths).unwrap_or_default();
        let removed: Vec<_> = (self.checksums.keys())
            .filter(|path| is_within(path, paths) && !found.contains_key(*path))
            .map(|path| (path.clone(), None))
            .collect();
        found.into_iter().map(|(path, checksum)| (path, Some(checksum))).chain(removed).collect()
    }
}
