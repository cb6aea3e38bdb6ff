//! Which paths travel between the controller and the nodes.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

const VERSION_CONTROL: [&str; 2] = [".git", ".hg"];
/// Each machine keeps its own.
const CACHES: [&str; 3] = ["__pycache__", ".pytest_cache", ".pytest_warden"];

pub(crate) fn is_version_control(name: &OsStr) -> bool {
    VERSION_CONTROL.iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub(crate) fn is_cache(name: &OsStr) -> bool {
    CACHES.iter().any(|known| name == *known)
}

/// The choices of the user and of plugins. Patterns are those of `.gitignore`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    /// Patterns of what is sent even if git ignores it.
    pub include: Vec<String>,
    /// Patterns of what the tests do not need from the controller's machine.
    pub exclude: Vec<String>,
    /// Patterns of what does not come back, because its data travels in another way.
    pub unreturned: Vec<String>,
    /// Sent whatever the ignore files say, such as the files that git tracks. Relative paths.
    #[serde(skip)]
    pub also_sent: Vec<PathBuf>,
}

/// A [`Selection`] that is ready for matching. Its methods take relative paths.
#[derive(Clone)]
pub(crate) struct Patterns {
    include: Gitignore,
    exclude: Gitignore,
    unreturned: Gitignore,
}

impl Patterns {
    pub fn new(selection: &Selection) -> Result<Self, ignore::Error> {
        let compile = |patterns: &[String]| {
            let mut builder = GitignoreBuilder::new(".");
            for pattern in patterns {
                builder.add_line(
                    None,
                    pattern
                        .strip_prefix('.')
                        .filter(|rest| rest.starts_with('/'))
                        .unwrap_or(pattern),
                )?;
            }
            builder.build()
        };
        Ok(Self {
            include: compile(&selection.include)?,
            exclude: compile(&selection.exclude)?,
            unreturned: compile(&selection.unreturned)?,
        })
    }

    pub fn includes(&self, path: &Path, is_folder: bool) -> bool {
        self.include.matched_path_or_any_parents(path, is_folder).is_ignore()
    }

    pub fn excludes(&self, path: &Path, is_folder: bool) -> bool {
        self.exclude.matched_path_or_any_parents(path, is_folder).is_ignore()
    }

    pub fn returns(&self, path: &Path, is_folder: bool) -> bool {
        !(path.iter().any(|part| is_cache(part) || is_version_control(part))
            || self.excludes(path, is_folder)
            || self.unreturned.matched_path_or_any_parents(path, is_folder).is_ignore())
    }
}
