//! What the name of a file says about its part in a project.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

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
/// The kernel's views of processes and devices, which change all the time.
const SYSTEM_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// Every pytest changes these, also one that the user runs in another terminal.
const CACHES: [&str; 3] = ["__pycache__", ".pytest_cache", ".hypothesis"];
const TOOL_FOLDERS: [&str; 7] =
    ["node_modules", "site-packages", ".git", ".hg", ".svn", ".jj", ".pytest_warden"];

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

pub fn is_configuration(path: &Path) -> bool {
    CONFIGURATION_FILES.contains(&file_name(path))
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py")
}

pub fn is_code(path: &Path) -> bool {
    is_python(path) || is_configuration(path)
}

/// Whether pytest loads a file of this name by default.
pub fn is_loaded_by_pytest(path: &Path) -> bool {
    let name = file_name(path);
    let is_test = name.starts_with("test_") || name.ends_with("_test.py");
    (is_python(path) && is_test) || name == "conftest.py" || is_configuration(path)
}

/// Hidden files, and editors' swap and backup files.
pub fn is_hidden(path: &Path) -> bool {
    let name = file_name(path);
    (name.starts_with(['.', '#']) || name.ends_with('~')) && !is_configuration(path)
}

/// Whether changes to this path do not count, even if a run has read it.
pub fn is_never_watched(path: &Path) -> bool {
    // Each pytest lists the parent of all its temporary folders, and adds one to it.
    file_name(path).starts_with("pytest-of-")
        || (SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && !path.starts_with("/dev/shm"))
        || path.iter().filter_map(OsStr::to_str).any(|name| CACHES.contains(&name))
}

/// `a/b.py` for `a/__pycache__/b.cpython-314.pyc`.
pub fn source_of_bytecode(path: &Path) -> Option<PathBuf> {
    let cache = path.parent().filter(|parent| parent.ends_with("__pycache__"))?;
    let module = file_name(path).strip_suffix(".pyc")?.split('.').next()?;
    Some(cache.with_file_name(format!("{module}.py")))
}

/// Resolves each `..`, so that `tests/../data` is known to be the project's `data`.
pub fn without_parent_steps(path: PathBuf) -> PathBuf {
    let last_step = path.ancestors().find(|each| each.ends_with(".."));
    let resolved = last_step
        .and_then(|step| Some(dunce::canonicalize(step).ok()?.join(path.strip_prefix(step).ok()?)));
    resolved.unwrap_or(path).components().collect()
}

/// Whether the folder is a virtual environment, or conda's.
pub fn is_environment(folder: &Path) -> bool {
    ["pyvenv.cfg", "conda-meta"].iter().any(|name| folder.join(name).exists())
}

/// Whether the folder is an environment, a cache, or that of version control.
pub fn is_tool_folder(folder: &Path) -> bool {
    let name = file_name(folder);
    [&CACHES[..], &TOOL_FOLDERS].iter().any(|names| names.contains(&name))
        || is_environment(folder)
        || folder.join("CACHEDIR.TAG").exists()
}
