//! On a node: its copy of the project.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::disk::{Stamp, at, set_mode, symlink};
use crate::files::name::path_from;
use crate::files::selection::Patterns;
use crate::missing::placeholders::{self, Placeholders};
use crate::sending::project::{Archive, Content};

/// The project as a node has unpacked it.
pub struct ProjectCopy {
    pub(crate) root: PathBuf,
    pub(crate) patterns: Patterns,
    /// Each file, relative to the root.
    pub(crate) stamps: HashMap<PathBuf, Stamp>,
    pub(crate) placeholders: Placeholders,
}

impl ProjectCopy {
    pub fn unpack(archive: &[u8], root: &Path) -> io::Result<Self> {
        let archive: Archive = postcard::from_bytes(archive).map_err(io::Error::other)?;
        let (mut stamps, mut withheld, mut links) = (HashMap::new(), Vec::new(), Vec::new());
        fs::create_dir_all(root).map_err(at(root))?;
        for (name, content) in archive.entries {
            let outside = || io::Error::other(format!("{name} is not below the rootdir"));
            let relative = name.to_path().ok_or_else(outside)?;
            let path = root.join(&relative);
            let stamp = match content {
                Content::Folder => {
                    fs::create_dir(&path).map_err(at(&path))?;
                    continue;
                }
                Content::Link { target } => {
                    links.push((path_from(&target), path));
                    continue;
                }
                Content::File { bytes, mode, since_epoch } => {
                    let modified = SystemTime::UNIX_EPOCH + since_epoch;
                    create(&path, mode, modified, |file| file.write_all(&bytes.0))
                }
                Content::Withheld { size, mode } => {
                    withheld.push((relative.clone(), size));
                    create(&path, mode, placeholders::modified(), |file| file.set_len(size))
                }
            };
            stamps.insert(relative, stamp.map_err(at(&path))?);
        }
        // Links come last, so that nothing is written through one.
        for (target, link) in links {
            symlink(&target, &link).map_err(at(&link))?;
        }
        Ok(Self {
            root: root.into(),
            patterns: Patterns::new(&archive.selection).map_err(io::Error::other)?,
            stamps,
            placeholders: Placeholders::watch(root, withheld)?,
        })
    }
}

fn create(
    path: &Path,
    mode: u32,
    modified: SystemTime,
    write_contents: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<Stamp> {
    let mut file = File::create_new(path)?;
    write_contents(&mut file)?;
    file.set_modified(modified)?;
    // The file may be readable in the project only because of its group.
    set_mode(&file, mode | 0o400)?;
    Ok(Stamp::of(&file.metadata()?))
}
