//! The code that a run can import from outside the rootdir's listing.
//!
//! A package from an index is known by its metadata, which is much cheaper than reading its files.
//! Every other package is listed file by file, whether or not this shard has imported it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use warden_core::shard::files::{FileKind, FileState, IMPORT_PATH};

use super::walk;

/// These run the tests, and shards of different versions of them can be merged.
const RUNNER: [&str; 5] = ["pytest", "_pytest", "py.py", "pluggy", "pytest_warden"];

/// What the installed distributions say about one top-level package or module.
#[derive(Default)]
struct Installation {
    versions: BTreeSet<String>,
    /// The lines of `RECORD` for the Python files of wheels that are the same on every platform.
    records: BTreeSet<String>,
    /// Installed from a folder, file or repository, or also present in the rootdir.
    is_own: bool,
}

/// The top-level entries of the import path's folders. Of two with one name, the first counts.
pub struct ImportPath<'a> {
    root: &'a Path,
    folders: Vec<PathBuf>,
    entries: BTreeMap<String, (PathBuf, Option<Installation>)>,
}

impl<'a> ImportPath<'a> {
    /// `accessed` are the files that the run has opened, which show its namespace packages.
    pub fn read<'b>(
        folders: impl Iterator<Item = &'b PathBuf>,
        root: &'a Path,
        accessed: impl Iterator<Item = &'b PathBuf>,
    ) -> Self {
        let python_files = accessed.filter(|file| file.extension().is_some_and(|end| end == "py"));
        let with_code: BTreeSet<_> = python_files.flat_map(|file| file.ancestors()).collect();
        let mut all = Self { root, folders: folders.cloned().collect(), entries: BTreeMap::new() };
        // Editable installations add folders on the way.
        let mut next = 0;
        while let Some(folder) = all.folders.get(next).cloned() {
            next += 1;
            let paths = fs::read_dir(&folder).into_iter().flatten().flatten();
            let paths: Vec<_> = paths.map(|entry| entry.path()).collect();
            let mut installed = BTreeMap::new();
            for path in paths.iter().filter(|path| has_extension(path, "dist-info")) {
                all.read_distribution(path, &mut installed);
            }
            for path in paths {
                let name = walk::name_below(&folder, &path).unwrap_or_default();
                let installation = installed.remove(&name);
                let is_code = installation.is_some()
                    || has_extension(&path, "py")
                    || (folder.ends_with("site-packages") && path.is_dir())
                    || path.join("__init__.py").exists()
                    // A folder beside the rootdir, such as one of temporary files, can be huge.
                    || (with_code.contains(path.as_path()) && !root.starts_with(&folder));
                let is_excluded = RUNNER.contains(&&*name)
                    || is_start_up_hook(&name)
                    || walk::is_machine_specific(&name);
                if is_code && !is_excluded && path != root {
                    all.entries.entry(name).or_insert((path, installation));
                }
            }
        }
        all
    }

    fn read_distribution(&mut self, info: &Path, installed: &mut BTreeMap<String, Installation>) {
        let read = |name| fs::read_to_string(info.join(name)).unwrap_or_default();
        let origin = serde_json::from_str::<serde_json::Value>(&read("direct_url.json")).ok();
        if let Some(folder) = origin.as_ref().and_then(editable_folder)
            && !folder.starts_with(self.root)
            && !self.folders.contains(&folder)
        {
            self.folders.push(folder);
        }
        // conda builds its packages from folders.
        let is_direct = origin.is_some() && read("INSTALLER").trim() != "conda";
        let is_pure = read("WHEEL").contains("-none-any");
        let version = info.file_stem().unwrap_or_default().to_string_lossy();
        let version = version.rsplit('-').next().unwrap_or_default();
        for line in read("RECORD").lines().filter(|line| line.contains(".py,")) {
            let top = line.split(['/', ',']).next().unwrap_or_default();
            let installation = installed.entry(top.to_owned()).or_default();
            if installation.versions.insert(version.to_owned()) {
                let in_root = |src| self.root.join(src).join(top).join("__init__.py").exists();
                installation.is_own |= ["", "src"].into_iter().any(in_root);
            }
            installation.is_own |= is_direct;
            if is_pure {
                installation.records.insert(line.to_owned());
            }
        }
    }

    /// Whether the file belongs to an entry, or to a folder of installed packages.
    pub fn contains(&self, file: &Path) -> bool {
        self.name(file).is_some() || file.iter().any(|part| part == "site-packages")
    }

    pub fn name(&self, file: &Path) -> Option<String> {
        let is_entry = |path: &&Path| {
            let entry = path.file_name().and_then(|name| self.entries.get(name.to_str()?));
            entry.is_some_and(|(entry, _)| entry == path)
        };
        let name = walk::name_below(file.ancestors().find(is_entry)?.parent()?, file)?;
        Some(format!("{IMPORT_PATH}{name}"))
    }

    /// The files of every entry that is not a library, by name.
    pub fn files(&self) -> BTreeMap<String, PathBuf> {
        let entries = self.entries.values();
        let listed = entries.filter(|(_, installed)| installed.as_ref().is_none_or(|it| it.is_own));
        let files = listed.flat_map(|(path, _)| walk::package_files(path, self.root));
        files.filter_map(|file| Some((self.name(&file)?, file))).collect()
    }

    fn installations(&self) -> impl Iterator<Item = (&str, &Installation)> {
        self.entries.iter().filter_map(|(name, (_, installed))| {
            Some((name.trim_end_matches(".py"), installed.as_ref()?))
        })
    }

    /// The version of each library, and a digest that tells two builds of one version apart.
    pub fn libraries(&self) -> impl Iterator<Item = (String, FileState)> {
        self.installations().filter(|(_, it)| !it.is_own).flat_map(|(name, library)| {
            let join = |set: &BTreeSet<String>| set.iter().cloned().collect::<Vec<_>>().join("+");
            let version = FileState(join(&library.versions), FileKind::Library);
            let build = (!library.records.is_empty()).then(|| {
                let digest = format!("{:08x}", crc32fast::hash(join(&library.records).as_bytes()));
                (format!("{IMPORT_PATH}{name}/*.py"), FileState(digest, FileKind::External))
            });
            build.into_iter().chain([(format!("{IMPORT_PATH}{name}"), version)])
        })
    }

    /// The project's installed packages, which count even if only a child process imports them.
    pub fn own_packages(&self) -> impl Iterator<Item = String> {
        self.installations().filter(|(_, it)| it.is_own).map(|(name, _)| name.to_owned())
    }
}

/// Whether an installer or the system has put this module there, to be run at Python's start.
/// An editable installation's hook contains the checkout's path.
fn is_start_up_hook(name: &str) -> bool {
    ["_distutils_hack", "_virtualenv.py", "sitecustomize.py", "usercustomize.py"].contains(&name)
        || (name.starts_with('_') && name.contains("editable"))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// The project folder that a `direct_url.json` names. An import hook may keep it off `sys.path`.
fn editable_folder(origin: &serde_json::Value) -> Option<PathBuf> {
    origin["dir_info"]["editable"].as_bool().filter(|&is_editable| is_editable)?;
    let scheme = if cfg!(windows) { "file:///" } else { "file://" };
    let path = percent_decode_str(origin["url"].as_str()?.strip_prefix(scheme)?);
    Some(walk::resolve(Path::new(&*path.decode_utf8_lossy())))
}
