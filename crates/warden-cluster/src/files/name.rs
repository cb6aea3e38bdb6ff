//! Paths as they cross between machines, which may have different platforms.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// A path below the rootdir, with `/` between its parts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Name(pub Vec<u8>);

impl Name {
    pub fn of(relative: &Path) -> Self {
        let parts: Vec<_> = relative.iter().map(std::ffi::OsStr::as_encoded_bytes).collect();
        Self(parts.join(&b'/'))
    }

    /// The relative path, or `None` if that would not lead below the folder that it is joined to.
    pub fn to_path(&self) -> Option<PathBuf> {
        let path = path_from(&self.0);
        let leads_down = path.components().all(|part| matches!(part, Component::Normal(_)));
        (leads_down && !self.0.is_empty()).then_some(path)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(f)
    }
}

pub(crate) fn path_from(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// The first few items, each on a line of its own, and the number of the others.
pub(crate) fn listed(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut items = items.into_iter();
    let mut lines: Vec<_> = items.by_ref().take(20).map(|item| format!("\n  {item}")).collect();
    if let more @ 1.. = items.count() {
        lines.push(format!("\n  and {more} more"));
    }
    lines.concat()
}

/// As [`listed`], for a warning or a notice, which has only one line.
pub(crate) fn listed_inline(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    let mut items = items.into_iter();
    let mut texts: Vec<_> = items.by_ref().take(5).map(|item| item.to_string()).collect();
    if let more @ 1.. = items.count() {
        texts.push(format!("and {more} more"));
    }
    texts.join(", ")
}
