//! Reads the present value of an input.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};
use warden_store::names;
use warden_store::stamp::{Stamp, now};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::fact::Input;
use crate::place::{Place, Places, globs};
use crate::{Map, digest};

/// A larger file counts as changed whenever its time of modification has.
const LARGEST_READ: u64 = 256 << 20;
/// A file system's clock can be this coarse, so a younger file may change without a new stamp.
const CLOCK_SECONDS: f64 = 2.0;
pub const ABSENT: u64 = 0;
const FOLDER: u64 = 1;
const SPECIAL: u64 = 2;
const UNREADABLE: u64 = 3;
/// The value of no input, so that a fact with it never holds.
pub const UNKNOWN: u64 = 4;

/// The digests of files, each with the stamp under which it is still true.
pub type Digests = Map<Place, (Stamp, u64)>;

/// The names in a folder, by the part before their first dot.
type FilesByModule = Map<String, Vec<OsString>>;

/// The files, variables and settings of a run.
pub struct Inputs {
    pub places: Places,
    variables: BTreeMap<String, u64>,
    pub(crate) settings: BTreeMap<String, u64>,
    pub(crate) digests: Digests,
    /// How often this process has opened each file of the project.
    pub(crate) opens: Map<Place, u32>,
    /// With each folder's stamp.
    modules: Map<Place, (Option<Stamp>, FilesByModule)>,
    patterns: Map<String, u64>,
}

pub fn digest_of_contents(bytes: &[u8]) -> u64 {
    xxh3_64(bytes)
}

/// Everything below a folder, except environments, caches and version control.
pub fn walk(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    let is_tools =
        |entry: &DirEntry| entry.file_type().is_dir() && names::is_tool_folder(entry.path());
    // A rootdir of `/` must not lead into `/proc`.
    let walk = WalkDir::new(folder).same_file_system(true).sort_by_file_name().into_iter();
    walk.filter_entry(move |entry| entry.depth() == 0 || !is_tools(entry)).flatten()
}

fn sorted_entries(folder: &Path) -> io::Result<Vec<(OsString, bool)>> {
    let entry = |it: fs::DirEntry| (it.file_name(), it.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().map(entry).collect();
    entries.sort();
    Ok(entries)
}

impl Inputs {
    pub fn new(places: Places) -> Self {
        Self {
            places,
            variables: BTreeMap::new(),
            settings: BTreeMap::new(),
            digests: Map::default(),
            opens: Map::default(),
            modules: Map::default(),
            patterns: Map::default(),
        }
    }

    /// Sets the variables with which the run began.
    pub fn set_variables(&mut self, variables: impl Iterator<Item = (OsString, OsString)>) {
        for (name, value) in variables {
            let name = name.to_string_lossy().into_owned();
            let value = match value.to_str() {
                Some(text) => digest(&self.places.portable(text)),
                None => digest(&value),
            };
            if !self.places.is_variable_ignored(&name) {
                self.variables.insert(name, value);
            }
        }
    }

    pub fn set(&mut self, description: &str, value: &str) {
        self.settings.insert(description.into(), digest(&self.places.portable(value)));
    }

    /// Sets the names and versions of the packages that are installed in these folders.
    pub fn set_packages(&mut self, import_path: &[PathBuf]) {
        let entries = import_path.iter().filter_map(|folder| sorted_entries(folder).ok()).flatten();
        let names = entries.map(|(name, _)| name.to_string_lossy().into_owned());
        let ends = [".dist-info", ".egg-info", ".egg", ".egg-link", ".pth"];
        let packages: Vec<_> =
            names.filter(|it| ends.iter().any(|end| it.ends_with(end))).collect();
        self.set("the installed packages", &packages.join(" "));
    }

    pub(crate) fn value(&mut self, input: &Input) -> u64 {
        match input {
            Input::Contents(place) => self.contents(place),
            Input::Kind(place) => self.kind(place),
            Input::Entries(place) => self.entries(place),
            Input::Module(folder, name) => self.module(folder, name),
            Input::Pattern(pattern) => self.pattern(pattern),
            Input::Variable(name) => self.variables.get(name).copied().unwrap_or(ABSENT),
            Input::AllVariables => digest(&self.variables),
            Input::Setting(name) => self.settings.get(name).copied().unwrap_or(ABSENT),
        }
    }

    /// Forgets what was read once for the whole run.
    pub(crate) fn refresh(&mut self) {
        self.patterns.clear();
    }

    pub(crate) fn count_open(&mut self, place: &Place) {
        // The kernel reports the file to which a link leads.
        if matches!(place, Place::Project(_))
            && let Ok(real) = dunce::canonicalize(self.places.path(place))
            && let Some(real) = self.places.place(&real)
        {
            *self.opens.entry(real).or_default() += 1;
        }
    }

    fn contents(&mut self, place: &Place) -> u64 {
        let path = self.places.path(place);
        let Ok(metadata) = fs::metadata(&path) else { return ABSENT };
        if !metadata.is_file() {
            return if metadata.is_dir() { FOLDER } else { SPECIAL };
        }
        let stamp = Stamp::from(&metadata);
        if let Some(&(_, known)) = self.digests.get(place).filter(|(known, _)| *known == stamp) {
            return known;
        }
        if metadata.len() > LARGEST_READ {
            return digest(&(metadata.len(), metadata.modified().ok()));
        }
        self.count_open(place);
        let Ok(value) = read_digest(&path) else { return UNREADABLE };
        if stamp.changed < now() - CLOCK_SECONDS {
            self.digests.insert(place.clone(), (stamp, value));
        }
        value
    }

    fn kind(&self, place: &Place) -> u64 {
        let path = self.places.path(place);
        let link = path.read_link().ok().map(|to| self.places.portable(&to.to_string_lossy()));
        let kind = fs::metadata(&path).ok().map(|it| (it.is_dir(), it.is_file(), permissions(&it)));
        if link.is_none() && kind.is_none() { ABSENT } else { digest(&(link, kind)) }
    }

    fn entries(&self, place: &Place) -> u64 {
        let folder = self.places.path(place);
        let Ok(mut entries) = sorted_entries(&folder) else { return ABSENT };
        entries.retain(|(name, _)| self.places.place(&folder.join(name)).is_some());
        digest(&entries)
    }

    fn module(&mut self, folder: &Place, name: &str) -> u64 {
        let path = self.places.path(folder);
        let stamp = Stamp::of_folder(&path);
        if self.modules.get(folder).is_none_or(|(known, _)| *known != stamp) {
            let mut by_module = FilesByModule::default();
            for (file, is_folder) in sorted_entries(&path).unwrap_or_default() {
                let text = file.to_string_lossy().into_owned();
                let (module, rest) = text.split_once('.').unwrap_or((&text, ""));
                let is_module =
                    matches!(rest.rsplit('.').next(), Some("py" | "pyc" | "so" | "pyd"));
                if is_module || (is_folder && rest.is_empty()) {
                    by_module.entry(module.into()).or_default().push(file);
                }
            }
            self.modules.insert(folder.clone(), (stamp, by_module));
        }
        let files = self.modules[folder].1.get(name);
        files.map_or(ABSENT, |files| digest(&(files, path.join(name).join("__init__.py").exists())))
    }

    fn pattern(&mut self, pattern: &str) -> u64 {
        if let Some(&known) = self.patterns.get(pattern) {
            return known;
        }
        let is_literal =
            |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
        let base: PathBuf = Path::new(pattern).iter().take_while(is_literal).collect();
        let (top, matcher) = (self.places.root.join(&base), globs([pattern].into_iter()).ok());
        let mut files = Vec::new();
        for entry in walk(&top).filter(|entry| !entry.file_type().is_dir()) {
            let below = entry.path().strip_prefix(&top).unwrap_or(entry.path());
            let name: PathBuf = base.iter().filter(|part| *part != ".").chain(below).collect();
            if matcher.as_ref().is_none_or(|it| it.is_match(&name))
                && let Some(place) = self.places.place(entry.path())
            {
                files.push((OsString::from(name), self.contents(&place), self.kind(&place)));
            }
        }
        *self.patterns.entry(pattern.into()).or_insert(digest(&files))
    }
}

/// The same as [`digest_of_contents`] gives.
fn read_digest(path: &Path) -> io::Result<u64> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Xxh3::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.digest()),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// The owner's bits alone, since the others follow the umask of a checkout.
fn permissions(metadata: &fs::Metadata) -> u32 {
    #[cfg(unix)]
    return std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o700;
    #[cfg(not(unix))]
    return metadata.permissions().readonly().into();
}
