//! Telling a save from the noise that editors, git and the tests themselves make.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ignore::{DirEntry, WalkBuilder};
use notify::event::ModifyKind;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use warden_engine::is_environment;

const CONFIGURATION: [&str; 9] = [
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
const NOT_SOURCE: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];
/// Word of what a run wrote as it ended can come after that end.
const ECHO: Duration = Duration::from_millis(200);

pub fn is_configuration(path: &Path) -> bool {
    CONFIGURATION.iter().any(|name| path.ends_with(name))
}

fn is_code(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py") || is_configuration(path)
}

fn is_wanted(entry: &DirEntry) -> bool {
    let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
    if entry.file_type().is_some_and(|kind| kind.is_dir()) {
        !name.starts_with('.') && !NOT_SOURCE.contains(&&*name) && !is_environment(path)
    } else {
        is_configuration(path) || !(name.starts_with(['.', '#']) || name.ends_with('~'))
    }
}

pub struct Watcher {
    system: RecommendedWatcher,
    roots: Vec<PathBuf>,
    /// Every file that is watched, with a checksum if it is code.
    files: HashMap<PathBuf, u32>,
    touched: BTreeSet<PathBuf>,
    /// Code that appeared during a run. A test may have written it, and may yet remove it.
    appeared: BTreeSet<PathBuf>,
    /// Those of the touched paths that a run may have touched itself.
    doubtful: BTreeSet<PathBuf>,
    run_ended: Instant,
}

impl Watcher {
    pub fn start(
        root: &Path,
        tell: impl Fn(Vec<PathBuf>) + Send + 'static,
    ) -> notify::Result<Self> {
        let system = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let Ok(event) = event else { return };
            // Reading a file can change its metadata, and only `touch` means anything by that.
            let is_read = matches!(event.kind, EventKind::Access(_))
                || (cfg!(not(target_os = "linux"))
                    && matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_))));
            if !is_read {
                tell(event.paths);
            }
        })?;
        let (files, touched, appeared, doubtful) = Default::default();
        let (roots, run_ended) = (vec![root.to_owned()], Instant::now());
        let mut this = Self { system, roots, files, touched, appeared, doubtful, run_ended };
        this.files = this.scan(&BTreeSet::from([root.to_owned()]))?;
        Ok(this)
    }

    pub fn add(&mut self, folders: &[PathBuf]) {
        for folder in folders {
            if !self.roots.iter().any(|root| folder.starts_with(root)) {
                self.roots.push(folder.clone());
                let found = self.scan(&BTreeSet::from([folder.clone()]));
                self.files.extend(found.unwrap_or_default());
            }
        }
    }

    /// The files at or below these paths that git would not ignore. Their folders are watched.
    fn scan(&mut self, paths: &BTreeSet<PathBuf>) -> notify::Result<HashMap<PathBuf, u32>> {
        let mut found = HashMap::new();
        for root in &self.roots {
            let (above, below): (BTreeSet<_>, _) = (
                paths.iter().flat_map(|p| p.ancestors().map(Path::to_owned)).collect(),
                paths.clone(),
            );
            let is_below = move |path: &Path| path.ancestors().any(|each| below.contains(each));
            let on_the_way = is_below.clone();
            let mut walk = WalkBuilder::new(root);
            walk.hidden(false)
                .parents(false)
                .require_git(false)
                .git_global(false)
                .follow_links(true);
            walk.filter_entry(move |e| {
                (above.contains(e.path()) || on_the_way(e.path())) && is_wanted(e)
            });
            for path in walk.build().flatten().map(DirEntry::into_path).filter(|p| is_below(p)) {
                if !path.is_dir() {
                    let text = is_code(&path).then(|| fs::read(&path).ok()).flatten();
                    found.insert(path, crc32fast::hash(&text.unwrap_or_default()));
                } else if let Err(error) = self.system.watch(&path, RecursiveMode::NonRecursive)
                    && matches!(error.kind, notify::ErrorKind::MaxFilesWatch)
                {
                    return Err(error);
                }
            }
        }
        Ok(found)
    }

    pub fn note(&mut self, paths: Vec<PathBuf>, running: bool) {
        for path in paths {
            if running || self.run_ended.elapsed() < ECHO {
                self.doubtful.insert(path.clone());
            }
            self.touched.insert(path);
        }
    }

    pub fn run_ended(&mut self) {
        self.run_ended = Instant::now();
        self.doubtful.extend(self.appeared.iter().cloned());
        self.touched.append(&mut self.appeared);
    }

    /// The files that the user has saved or removed since the last call.
    pub fn saved(&mut self, running: bool, written_by_run: &BTreeSet<&Path>) -> Vec<PathBuf> {
        let (touched, doubtful) =
            (std::mem::take(&mut self.touched), std::mem::take(&mut self.doubtful));
        if touched.is_empty() {
            return Vec::new();
        }
        let found = self.scan(&touched).unwrap_or_default();
        let within = |paths: &BTreeSet<_>, path: &Path| path.ancestors().any(|a| paths.contains(a));
        let is_gone = |path: &&PathBuf| within(&touched, path) && !found.contains_key(*path);
        let gone: Vec<_> =
            self.files.keys().filter(is_gone).map(|path| (path.clone(), None)).collect();
        let mut saved = Vec::new();
        for (path, now) in found.into_iter().map(|(path, sum)| (path, Some(sum))).chain(gone) {
            let before = self.files.get(&path).copied();
            if running && before.is_none() && is_code(&path) {
                self.appeared.insert(path);
                continue;
            }
            // Counting what a run wrote would rerun for ever.
            let is_news = before != now || touched.contains(&path);
            let is_edit = is_code(&path) && before != now && !written_by_run.contains(&*path);
            if is_edit || (is_news && !within(&doubtful, &path)) {
                saved.push(path.clone());
            }
            match now {
                Some(sum) => self.files.insert(path, sum),
                None => self.files.remove(&path),
            };
        }
        saved.sort();
        saved
    }
}
