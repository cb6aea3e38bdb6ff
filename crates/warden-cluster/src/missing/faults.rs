//! In the hub: which of the nodes' failed lookups would have succeeded in a local run.

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use crate::files::name::{Name, listed, path_from};
use crate::files::selection::{is_cache, is_version_control};
use crate::sending::project::Project;
use crate::wire::Lookup;

/// Gathers the lookups of all nodes.
#[derive(Default)]
pub(crate) struct Missing {
    /// The top-level modules that the controller can import.
    pub modules: HashSet<String>,
    pub lookups: BTreeSet<Lookup>,
}

impl Missing {
    pub fn were_placeholders_read(&self) -> bool {
        self.lookups.iter().any(|lookup| matches!(lookup, Lookup::Withheld(_) | Lookup::Unknown))
    }

    /// The errors that fail the run.
    pub fn faults(&self, project: &Project) -> Vec<String> {
        let (mut withheld, mut absent, mut faults) = (BTreeSet::new(), Vec::new(), Vec::new());
        let is_needed = |name: &str| !project.patterns.excludes(Path::new(name), false);
        for lookup in &self.lookups {
            match lookup {
                Lookup::Withheld(name) => drop(withheld.insert(to_include(name))),
                Lookup::Path(path) if is_only_here(&path_from(path), project) => {
                    absent.push(String::from_utf8_lossy(path).into_owned());
                }
                Lookup::Module(name) if self.modules.contains(name) && is_needed(name) => {
                    absent.push(format!("the module {name}"));
                }
                Lookup::Unknown => faults.push(
                    "a node could not follow which ignored files the tests read. List the folders \
                     with many ignored files in --warden-cluster-exclude"
                        .into(),
                ),
                Lookup::Path(_) | Lookup::Module(_) => {}
            }
        }
        if !withheld.is_empty() {
            faults.push(format!(
                "the run needs files that were not sent to the nodes, because git ignores them:{}\n\
                 Send them with --warden-cluster-include, or run without them with \
                 --warden-cluster-exclude",
                listed(withheld)
            ));
        }
        if !absent.is_empty() {
            faults.push(format!(
                "the run looked for what this machine has and a node lacks:{}\n\
                 Put that on the nodes or below the rootdir, or run without it with \
                 --warden-cluster-exclude",
                listed(absent)
            ));
        }
        faults
    }
}

/// The path that the user has to include. One file of a repository is of no use without the rest.
fn to_include(name: &Name) -> Name {
    let path = path_from(&name.0);
    let repository = path.ancestors().find(|path| path.file_name().is_some_and(is_version_control));
    Name::of(repository.unwrap_or(&path))
}

/// Whether a local run would have found the path, which a node did not.
fn is_only_here(path: &Path, project: &Project) -> bool {
    let Ok(file) = path.metadata() else { return false };
    // A node that shares this file system may have looked just before a test made the file.
    if file.created().or_else(|_| file.modified()).is_ok_and(|made| made > project.packed_at) {
        return false;
    }
    if let Ok(inside) = path.strip_prefix(&project.root) {
        // A path that the node was given is missing only because a test has removed it.
        let is_in_cache = inside.iter().any(is_cache);
        return !(is_in_cache
            || project.stamps.contains_key(inside)
            || project.patterns.excludes(inside, file.is_dir()));
    }
    let parts: PathBuf =
        path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    !project.patterns.excludes(&parts, file.is_dir())
}
