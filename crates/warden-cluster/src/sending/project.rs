//! In the controller: packing the project for the nodes.
//!
//! What git ignores may be secret or huge, so only its name and size are sent. A node makes a
//! placeholder of each such file. Tests then find the same files as in a local run, and the node
//! can tell when one needs contents that it lacks.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ignore::{DirEntry, WalkBuilder};
use serde::{Deserialize, Serialize};
use warden_protocol::Payload;

use crate::files::disk::{MAX_BYTES, Stamp, at, mode_of};
use crate::files::name::Name;
use crate::files::selection::{Patterns, Selection, is_cache, is_version_control};
use warden_store::names::is_environment;

/// The most paths that are listed without being sent. A node has to create each of them.
const MAX_WITHHELD: usize = 200_000;

#[derive(Debug, thiserror::Error)]
pub enum PackError {
    #[error("{0}")]
    Pattern(#[from] ignore::Error),
    #[error("cannot send {0}")]
    Read(#[from] io::Error),
    #[error(
        "it sends up to {} MiB, and the project passes that at {}. List what the tests do not \
         need in .gitignore or --warden-cluster-exclude",
        MAX_BYTES >> 20, .0.display()
    )]
    TooLarge(PathBuf),
    #[error(
        "it lists up to {MAX_WITHHELD} ignored paths, and the project passes that in {}. List \
         what the tests do not need in --warden-cluster-exclude",
        .0.display()
    )]
    TooMany(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Content {
    Folder,
    File { bytes: Payload, mode: u32, since_epoch: Duration },
    Withheld { size: u64, mode: u32 },
    Link { target: Vec<u8> },
}

/// What each node gets. A folder comes before its entries.
#[derive(Serialize, Deserialize)]
pub(crate) struct Archive {
    pub selection: Selection,
    pub entries: Vec<(Name, Content)>,
}

/// The project as it was packed.
pub struct Project {
    pub(crate) root: PathBuf,
    pub(crate) real_root: PathBuf,
    pub(crate) patterns: Patterns,
    pub(crate) packed_at: SystemTime,
    /// Each path that the nodes have, relative to the root.
    pub(crate) stamps: HashMap<PathBuf, Stamp>,
}

impl Project {
    /// Returns the project, and the archive for its nodes.
    pub fn pack(root: &Path, selection: Selection) -> Result<(Self, Vec<u8>), PackError> {
        let project = Self {
            root: root.into(),
            real_root: root.canonicalize().map_err(at(root))?,
            patterns: Patterns::new(&selection)?,
            packed_at: SystemTime::now(),
            stamps: HashMap::new(),
        };
        let mut sent = project.not_ignored();
        sent.extend(selection.also_sent.iter().flat_map(|path| path.ancestors()).map(Into::into));
        let mut packer = Packer { project, sent, entries: Vec::new(), bytes: 0, withheld: 0 };
        packer.add_entries_of(Path::new(""), &mut vec![packer.project.real_root.clone()])?;
        let archive = Archive { selection, entries: packer.entries };
        Ok((packer.project, postcard::to_stdvec(&archive).expect("an archive can be serialised")))
    }

    fn not_ignored(&self) -> HashSet<PathBuf> {
        let (root, patterns) = (self.root.clone(), self.patterns.clone());
        // Ignore files above the repository, or above a project without one, belong to other projects.
        let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        let is_wanted = move |entry: &DirEntry| {
            let (path, name) = (entry.path(), entry.file_name());
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            let is_excluded =
                path.strip_prefix(&root).is_ok_and(|p| patterns.excludes(p, is_folder));
            !(is_excluded || is_cache(name) || is_version_control(name) || is_environment(path))
        };
        let mut walk = WalkBuilder::new(&self.root);
        walk.hidden(false).ignore(false).follow_links(true).filter_entry(is_wanted);
        walk.parents(in_repository).require_git(in_repository).git_global(in_repository);
        let relative = |entry: DirEntry| Some(entry.path().strip_prefix(&self.root).ok()?.into());
        walk.current_dir(&self.root).build().flatten().filter_map(relative).collect()
    }
}

struct Packer {
    project: Project,
    sent: HashSet<PathBuf>,
    entries: Vec<(Name, Content)>,
    bytes: u64,
    withheld: usize,
}

impl Packer {
    /// `open_folders` are the real paths of the folder and of those that it was reached through.
    fn add_entries_of(
        &mut self,
        folder: &Path,
        open_folders: &mut Vec<PathBuf>,
    ) -> Result<(), PackError> {
        // A local run could not list such a folder either.
        let Ok(entries) = fs::read_dir(self.project.root.join(folder)) else { return Ok(()) };
        for entry in entries.flatten() {
            self.add(&folder.join(entry.file_name()), open_folders)?;
        }
        Ok(())
    }

    fn add(&mut self, relative: &Path, open_folders: &mut Vec<PathBuf>) -> Result<(), PackError> {
        let (path, name) =
            (self.project.root.join(relative), relative.file_name().unwrap_or_default());
        let Ok(own) = path.symlink_metadata() else { return Ok(()) };
        let followed = if own.is_symlink() { path.metadata().ok() } else { None };
        let file = followed.as_ref().unwrap_or(&own);
        let is_listed = self.sent.contains(relative);
        if self.project.patterns.excludes(relative, file.is_dir())
            || (is_cache(name) && !is_listed)
            || (file.is_dir() && is_environment(&path))
        {
            return Ok(());
        }
        let is_sent = is_listed || self.project.patterns.includes(relative, file.is_dir());
        self.withheld += usize::from(!is_sent);
        if self.withheld > MAX_WITHHELD {
            return Err(PackError::TooMany(relative.iter().take(1).collect()));
        }
        let link = if own.is_symlink() { self.link_target(&path, open_folders)? } else { None };
        let content = match link {
            Some(target) => Content::Link { target: target.into_os_string().into_encoded_bytes() },
            None if file.is_dir() => Content::Folder,
            // A socket, a pipe or a device.
            None if !file.is_file() => return Ok(()),
            None if is_sent || file.len() == 0 => self.read(&path, file)?,
            None => Content::Withheld { size: file.len(), mode: mode_of(file) },
        };
        // git reads HEAD first, so the top of a repository is enough to notice any use of it.
        let is_in_repository =
            relative.parent().and_then(Path::file_name).is_some_and(is_version_control);
        let has_entries = matches!(content, Content::Folder) && (is_sent || !is_in_repository);
        self.entries.push((Name::of(relative), content));
        self.project.stamps.insert(relative.into(), Stamp::of(file));
        if has_entries {
            open_folders.push(path.canonicalize().map_err(at(&path))?);
            self.add_entries_of(relative, open_folders)?;
            open_folders.pop();
        }
        Ok(())
    }

    /// The link's target on a node, or `None` if the node gets a copy of what the link leads to.
    fn link_target(&self, link: &Path, open_folders: &[PathBuf]) -> io::Result<Option<PathBuf>> {
        let as_written = || fs::read_link(link).map(Some).map_err(at(link));
        let Ok(real) = link.canonicalize() else { return as_written() };
        if let Ok(inside) = real.strip_prefix(&self.project.real_root) {
            let folder =
                link.parent().and_then(|folder| folder.strip_prefix(&self.project.root).ok());
            return Ok(Some(path_between(folder.unwrap_or(Path::new("")), inside)));
        }
        let is_loop = open_folders.iter().any(|folder| folder.starts_with(&real));
        if is_loop { as_written() } else { Ok(None) }
    }

    fn read(&mut self, path: &Path, file: &Metadata) -> Result<Content, PackError> {
        self.bytes += file.len();
        if self.bytes > MAX_BYTES {
            return Err(PackError::TooLarge(path.into()));
        }
        let bytes = if file.len() == 0 { Vec::new() } else { fs::read(path).map_err(at(path))? };
        let since_epoch =
            file.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Ok(Content::File { bytes: Payload(bytes), mode: mode_of(file), since_epoch })
    }
}

/// The shortest relative path from a folder to a target. Both are relative to the root.
fn path_between(folder: &Path, target: &Path) -> PathBuf {
    let common = folder.iter().zip(target).take_while(|(one, other)| one == other).count();
    let up = folder.iter().skip(common).map(|_| "..".as_ref());
    let path: PathBuf = up.chain(target.iter().skip(common)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
