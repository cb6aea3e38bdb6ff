//! In the hub: putting the files that the nodes' tests wrote into the project.
//!
//! Files wait in the run's folder until the run ends. No version of a file is dropped: one that
//! cannot take its path is set aside.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};
use warden_core::cluster_schedule::Node;
use warden_process::private;

use crate::files::disk::{Stamp, are_equal, at, set_mode};
use crate::files::name::{Name, listed, listed_inline};
use crate::sending::project::Project;
use crate::wire::Output;

/// One node's version of a file.
struct Version {
    bytes: TempPath,
    mode: u32,
    is_appended: bool,
}

/// What the user has to know about the files.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    /// Names the user's files that were replaced.
    pub notice: Option<String>,
    pub warning: Option<String>,
    pub fault: Option<String>,
}

/// The files that have arrived so far.
pub(crate) struct Returns {
    folder: PathBuf,
    arriving: BTreeMap<Node, (Name, File, Version)>,
    arrived: BTreeMap<Name, BTreeMap<Node, Version>>,
    /// The nodes that have sent all their files.
    complete: HashSet<Node>,
    replaced: Vec<Name>,
    failures: Vec<String>,
}

impl Returns {
    /// Files wait in `folder`, which must be private.
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            arriving: BTreeMap::new(),
            arrived: BTreeMap::new(),
            complete: HashSet::new(),
            replaced: Vec::new(),
            failures: Vec::new(),
        }
    }

    pub fn is_complete(&self, node: Node) -> bool {
        self.complete.contains(&node)
    }

    pub fn receive(&mut self, node: Node, output: Output) {
        match output {
            Output::Begin { name, mode, is_appended } => {
                self.arriving.remove(&node);
                match NamedTempFile::new_in(&self.folder).map(NamedTempFile::into_parts) {
                    Ok((file, bytes)) => {
                        self.arriving
                            .insert(node, (name, file, Version { bytes, mode, is_appended }));
                    }
                    Err(error) => self.failures.push(format!("{name}: {error}")),
                }
            }
            Output::Chunk(chunk) => {
                let Some((name, file, _)) = self.arriving.get_mut(&node) else { return };
                if let Err(error) = file.write_all(&chunk.0) {
                    self.failures.push(format!("{name}: {error}"));
                    self.arriving.remove(&node);
                }
            }
            Output::End => {
                if let Some((name, _, version)) = self.arriving.remove(&node) {
                    self.arrived.entry(name).or_default().insert(node, version);
                }
            }
            Output::Withdrawn(name) => drop(self.arrived.entry(name).or_default().remove(&node)),
            Output::Failed { name, reason } => self.failures.push(format!("{name}: {reason}")),
            Output::Complete => drop(self.complete.insert(node)),
        }
    }

    /// Writes the files into the project. With `were_placeholders_read`, any of them may have been
    /// made from a placeholder's zeros, so all are set aside.
    pub fn finish(&mut self, project: &Project, were_placeholders_read: bool) -> Outcome {
        let mut aside = SetAside { root: &project.root, folder: None, notes: Vec::new() };
        for (name, versions) in std::mem::take(&mut self.arrived) {
            let result = match name.to_path().filter(|path| project.patterns.returns(path, false)) {
                Some(path) => {
                    self.place(project, &path, versions, were_placeholders_read, &mut aside)
                }
                None => Err(io::Error::other("no file may come back to that path")),
            };
            if let Err(error) = result {
                self.failures.push(format!("{name}: {error}"));
            }
        }
        let warning = aside.folder.map(|folder| {
            let (folder, notes) = (folder.display(), listed_inline(aside.notes));
            format!("files that tests wrote on nodes are set aside in {folder}: {notes}")
        });
        let fault = (!self.failures.is_empty()).then(|| {
            format!(
                "files that tests wrote on nodes could not come back:{}\n\
                 List those that you do not need in --warden-cluster-exclude",
                listed(&self.failures)
            )
        });
        let notice = (!self.replaced.is_empty())
            .then(|| format!("tests on nodes have overwritten {}", listed_inline(&self.replaced)));
        Outcome { notice, warning, fault }
    }

    fn place(
        &mut self,
        project: &Project,
        path: &Path,
        versions: BTreeMap<Node, Version>,
        were_placeholders_read: bool,
        aside: &mut SetAside,
    ) -> io::Result<()> {
        let local = project.root.join(path);
        let mut versions: Vec<_> = versions.into_iter().collect();
        versions.retain(|(_, version)| version.is_appended || !are_equal(&version.bytes, &local));
        versions.sort_by_key(|(node, version)| (!self.is_complete(*node), version.is_appended));
        let mut is_taken = false;
        for (node, version) in versions {
            if is_taken && !version.is_appended && are_equal(&version.bytes, &local) {
                continue;
            }
            let now = local.symlink_metadata().ok().map(|file| Stamp::of(&file));
            let obstacle = if !stays_inside(project, &local) {
                Some("a link leads out of the rootdir")
            } else if were_placeholders_read {
                Some("the run lacked ignored files")
            } else if version.is_appended || now.is_none() {
                None
            } else if is_taken {
                Some("another node wrote it too")
            } else if now != project.stamps.get(path).copied() {
                Some("it changed here during the run")
            } else {
                // The node's test may have been about to put the old contents back.
                (!self.is_complete(node)).then_some("the node did not finish")
            };
            match obstacle.map_or_else(|| write(&version, &local), |why| Err(io::Error::other(why)))
            {
                Ok(()) => {
                    is_taken = true;
                    if now.is_some() && !version.is_appended {
                        self.replaced.push(Name::of(path));
                    }
                }
                Err(reason) => aside.add(node, path, &version, &reason)?,
            }
        }
        Ok(())
    }
}

/// Whether writing to the path changes nothing outside the project.
fn stays_inside(project: &Project, path: &Path) -> bool {
    let existing = path.ancestors().find(|path| path.symlink_metadata().is_ok());
    let real = existing.and_then(|path| path.canonicalize().ok());
    let inside = real.as_deref().and_then(|real| real.strip_prefix(&project.real_root).ok());
    inside.is_some_and(|inside| project.patterns.returns(inside, false))
}

fn write(version: &Version, path: &Path) -> io::Result<()> {
    let folder = path.parent().expect("the path is below a folder");
    fs::create_dir_all(folder)?;
    let mut bytes = File::open(&version.bytes)?;
    if version.is_appended && path.exists() {
        return io::copy(&mut bytes, &mut File::options().append(true).open(path)?).map(drop);
    }
    // A rename leaves either the old file or the new one, whenever the controller is killed.
    let mut file = NamedTempFile::new_in(folder)?;
    io::copy(&mut bytes, file.as_file_mut())?;
    set_mode(file.as_file(), version.mode)?;
    file.persist(path)?;
    Ok(())
}

/// A private folder for this run's versions that cannot take their paths.
struct SetAside<'a> {
    root: &'a Path,
    /// Made for the first file.
    folder: Option<PathBuf>,
    notes: Vec<String>,
}

impl SetAside<'_> {
    fn add(
        &mut self,
        node: Node,
        path: &Path,
        version: &Version,
        reason: &io::Error,
    ) -> io::Result<()> {
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => self.create()?,
        };
        let path = Path::new(&format!("node-{node}")).join(path);
        write(version, &self.folder.insert(folder).join(&path))?;
        self.notes.push(format!("{} ({reason})", path.display()));
        Ok(())
    }

    fn create(&self) -> io::Result<PathBuf> {
        let parent = self.root.join(".pytest_warden");
        fs::create_dir_all(&parent).map_err(at(&parent))?;
        let create = |path: &Path| private::create_folder(path);
        let mut builder = tempfile::Builder::new();
        let made = builder.prefix("returned-").disable_cleanup(true).make_in(parent, create)?;
        let folder = made.path().to_owned();
        fs::write(folder.join(".gitignore"), "*\n")?;
        Ok(folder)
    }
}
