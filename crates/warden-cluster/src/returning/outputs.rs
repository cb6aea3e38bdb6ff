//! On a node: finding the files that tests write, and sending them to the hub.
//!
//! Files are sent during the run too, so that a lost node takes few with it.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use warden_protocol::Payload;

use crate::files::disk::{MAX_BYTES, Stamp, mode_of};
use crate::files::name::Name;
use crate::files::selection::Patterns;
use crate::missing::placeholders::{self, Placeholders};
use crate::sending::copy::ProjectCopy;
use crate::wire::Output;
use warden_store::names::is_environment;

const CHUNK: u64 = 1 << 20;

/// Compares the node's copy of the project with what it was.
pub(crate) struct Outputs {
    root: PathBuf,
    patterns: Patterns,
    unpacked: HashMap<PathBuf, Stamp>,
    pub placeholders: Arc<Mutex<Placeholders>>,
    last_seen: HashMap<PathBuf, Stamp>,
    /// What the hub has of each file, and how many bytes that is.
    sent: HashMap<PathBuf, (Stamp, u64)>,
    sent_bytes: u64,
}

impl Outputs {
    pub fn new(copy: ProjectCopy) -> Self {
        Self {
            root: copy.root,
            patterns: copy.patterns,
            unpacked: copy.stamps,
            placeholders: Arc::new(Mutex::new(copy.placeholders)),
            last_seen: HashMap::new(),
            sent: HashMap::new(),
            sent_bytes: 0,
        }
    }

    /// Sends the files that have not changed since the previous call. Others may be half written.
    pub fn send_settled(&mut self, send: &mut impl FnMut(Output)) {
        let written = self.scan(send);
        let stamps = written.iter().map(|(path, file)| (path.clone(), Stamp::of(file))).collect();
        let before = std::mem::replace(&mut self.last_seen, stamps);
        for (path, file) in written {
            // Reading what was appended to a placeholder would look like a test's read.
            if before.get(&path) == Some(&Stamp::of(&file))
                && self.placeholders().kept_bytes(&path).is_none()
            {
                // The last call tries again, and reports the error.
                let _ = self.send_file(&path, &file, None, send);
            }
        }
    }

    /// Sends everything else. The tests must have ended.
    pub fn send_rest(&mut self, send: &mut impl FnMut(Output)) {
        self.placeholders().ignore_reads();
        for (path, file) in self.scan(send) {
            let kept = self.placeholders().kept_bytes(&path);
            if let Err(error) = self.send_file(&path, &file, kept, send) {
                send(Output::Failed { name: Name::of(&path), reason: error.to_string() });
            }
        }
        send(Output::Complete);
    }

    fn placeholders(&self) -> MutexGuard<'_, Placeholders> {
        self.placeholders.lock().expect("no thread has panicked")
    }

    /// Withdraws the files that are gone. Returns those that the hub lacks, smallest first, so that
    /// one huge file does not keep the others from coming back.
    fn scan(&mut self, send: &mut impl FnMut(Output)) -> Vec<(PathBuf, Metadata)> {
        let mut written = self.written_files();
        self.sent.retain(|path, (_, bytes)| {
            if !written.contains_key(path) {
                self.sent_bytes -= *bytes;
                send(Output::Withdrawn(Name::of(path)));
            }
            written.contains_key(path)
        });
        written
            .retain(|path, file| self.sent.get(path).is_none_or(|sent| sent.0 != Stamp::of(file)));
        let mut written: Vec<_> = written.into_iter().collect();
        written.sort_by_key(|(_, file)| file.len());
        written
    }

    fn written_files(&self) -> HashMap<PathBuf, Metadata> {
        let (mut written, mut folders) = (HashMap::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            // Listing a watched folder causes events, and a large tree would overflow their queue.
            self.placeholders().poll();
            for entry in fs::read_dir(self.root.join(&folder)).into_iter().flatten().flatten() {
                let path = folder.join(entry.file_name());
                let Ok(file) = entry.metadata() else { continue };
                let stamp = Stamp::of(&file);
                if file.is_dir() {
                    if self.patterns.returns(&path, true) && !is_environment(&entry.path()) {
                        folders.push(path);
                    }
                } else if file.is_file()
                    && self.unpacked.get(&path) != Some(&stamp)
                    && stamp.modified != Some(placeholders::modified())
                    && self.patterns.returns(&path, false)
                {
                    written.insert(path, file);
                }
            }
        }
        written
    }

    /// `kept` is the number of bytes at the file's start that are a placeholder's.
    fn send_file(
        &mut self,
        path: &Path,
        metadata: &Metadata,
        kept: Option<u64>,
        send: &mut impl FnMut(Output),
    ) -> io::Result<()> {
        let size = metadata.len().saturating_sub(kept.unwrap_or(0));
        if let Some((_, bytes)) = self.sent.remove(path) {
            self.sent_bytes -= bytes;
            send(Output::Withdrawn(Name::of(path)));
        }
        if self.sent_bytes + size > MAX_BYTES {
            let most = MAX_BYTES >> 20;
            return Err(io::Error::other(format!("a node returns up to {most} MiB")));
        }
        let mut file = File::open(self.root.join(path))?;
        file.seek(SeekFrom::Start(kept.unwrap_or(0)))?;
        let mut file = file.take(size);
        send(Output::Begin {
            name: Name::of(path),
            mode: mode_of(metadata),
            is_appended: kept.is_some(),
        });
        loop {
            let mut chunk = Vec::new();
            if file.by_ref().take(CHUNK).read_to_end(&mut chunk)? == 0 {
                break;
            }
            send(Output::Chunk(Payload(chunk)));
        }
        send(Output::End);
        self.sent_bytes += size;
        self.sent.insert(path.into(), (Stamp::of(metadata), size));
        Ok(())
    }
}
