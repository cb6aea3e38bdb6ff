//! Paths in a form that stays true when the project is moved to another folder.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Serialize};
use warden_store::names;

use crate::outline::name::Name;

/// Shells and pytest set these anew for each command, and they say nothing about a test's inputs.
const VOLATILE_VARIABLES: [&str; 6] =
    ["_", "OLDPWD", "PWD", "SHLVL", "PYTEST_CURRENT_TEST", "PYTEST_WARDEN_*"];

/// A file or folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Place {
    /// Relative to the rootdir.
    Project(OsString),
    /// Relative to Python's environment.
    Installed(OsString),
    Absolute(OsString),
}

impl Place {
    pub fn path(&self) -> &Path {
        let (Self::Project(path) | Self::Installed(path) | Self::Absolute(path)) = self;
        Path::new(path)
    }

    /// The place itself, and then each folder above it.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.path().ancestors().map(move |path| match self {
            Self::Project(_) => Self::Project(path.into()),
            Self::Installed(_) => Self::Installed(path.into()),
            Self::Absolute(_) => Self::Absolute(path.into()),
        })
    }

    pub fn is_package(&self) -> bool {
        self.path().ends_with("__init__.py")
    }

    /// The last part of the name under which the file is imported.
    pub fn module_word(&self) -> Name {
        let path = self.path();
        let name = if self.is_package() { path.parent().and_then(Path::file_name) } else { None };
        Name::word(&name.or(path.file_stem()).unwrap_or_default().to_string_lossy())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.path().as_os_str().is_empty() {
            formatter.write_str(".")
        } else {
            self.path().display().fmt(formatter)
        }
    }
}

/// The folders to which places are relative, and what is never a dependency.
#[derive(Clone)]
pub struct Places {
    pub root: PathBuf,
    real_root: PathBuf,
    /// The record, whose path is also the start of those of its lock and its cache.
    pub record: PathBuf,
    prefix: PathBuf,
    standard_library: PathBuf,
    /// Where the run's temporary files are.
    pub temporary: Vec<PathBuf>,
    ignored_files: GlobSet,
    ignored_variables: GlobSet,
}

/// Matches each pattern, and everything below a folder that one matches.
pub fn globs<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns.map(|it| it.trim_start_matches("./").trim_end_matches('/')) {
        for pattern in [pattern, &format!("{pattern}/**")] {
            set.add(GlobBuilder::new(pattern).literal_separator(true).build()?);
        }
    }
    set.build()
}

impl Places {
    /// `ignored` has patterns of files, and of variables after a `$`.
    pub fn new(
        root: PathBuf,
        record: PathBuf,
        prefix: PathBuf,
        standard_library: PathBuf,
        ignored: &[String],
    ) -> Result<Self, globset::Error> {
        let ignored = || ignored.iter().map(String::as_str);
        let variables = ignored().filter_map(|pattern| pattern.strip_prefix('$'));
        Ok(Self {
            real_root: dunce::canonicalize(&root).unwrap_or_else(|_| root.clone()),
            root,
            record: names::without_parent_steps(record),
            prefix,
            standard_library,
            temporary: Vec::new(),
            ignored_files: globs(ignored().filter(|pattern| !pattern.starts_with('$')))?,
            ignored_variables: globs(variables.chain(VOLATILE_VARIABLES))?,
        })
    }

    /// `None` for a path that is never a dependency.
    pub fn place(&self, path: &Path) -> Option<Place> {
        let path = names::without_parent_steps(std::path::absolute(path).ok()?);
        let is_pythons = path.strip_prefix(&self.standard_library).is_ok_and(|inner| {
            !inner.starts_with("site-packages") && !inner.starts_with("dist-packages")
        });
        let place = self.relative(&path);
        let is_ignored = self.ignored_files.is_match(place.path())
            || place.path().iter().any(|name| name == ".pytest_warden")
            || self.belongs_to_record(&path);
        (!is_pythons && !is_ignored && !names::is_never_watched(&path)).then_some(place)
    }

    fn belongs_to_record(&self, path: &Path) -> bool {
        let is_beside = path.extension().is_some_and(|it| it == "lock" || it == "sources");
        path == self.record || (is_beside && path.with_extension("") == self.record)
    }

    fn relative(&self, path: &Path) -> Place {
        let below = |folder| path.strip_prefix(folder).ok().map(OsString::from);
        let project = below(&self.root).or_else(|| below(&self.real_root));
        match (project, below(&self.prefix)) {
            // Either folder can be inside the other.
            (Some(a), Some(b)) if b.len() < a.len() => Place::Installed(b),
            (Some(path), _) => Place::Project(path),
            (None, Some(path)) => Place::Installed(path),
            (None, None) => Place::Absolute(path.into()),
        }
    }

    pub fn path(&self, place: &Place) -> PathBuf {
        match place {
            Place::Project(path) => self.root.join(path),
            Place::Installed(path) => self.prefix.join(path),
            Place::Absolute(path) => path.into(),
        }
    }

    pub fn is_temporary(&self, place: &Place) -> bool {
        let path = self.path(place);
        // The whole project may be in a temporary folder.
        let counts = |folder: &&PathBuf| {
            !matches!(place, Place::Project(_)) || !self.root.starts_with(folder)
        };
        self.temporary.iter().filter(counts).any(|folder| path.starts_with(folder))
    }

    pub fn is_variable_ignored(&self, name: &str) -> bool {
        self.ignored_variables.is_match(name)
    }

    /// The text without the paths of the rootdir and of Python's environment.
    pub fn portable(&self, text: &str) -> String {
        let mut folders = [(&self.root, "<rootdir>"), (&self.prefix, "<prefix>")];
        folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.as_os_str().len()));
        let replace = |text: String, (folder, name): &(&PathBuf, &str)| {
            text.replace(&*folder.to_string_lossy(), name)
        };
        folders.iter().fold(text.to_owned(), replace)
    }

    /// The number under which a test is stored.
    pub fn test_key(&self, nodeid: &str) -> u64 {
        crate::digest(&self.portable(nodeid))
    }
}
