//! Identifies a file's contents, and notices changes to a file.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

const BUFFER_BYTES: usize = 64 * 1024;

/// A file's size and time of modification.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    bytes: u64,
    nanoseconds: u64,
}

impl Stamp {
    /// Whether the file was modified between `start` and now. An archive can give a later time.
    pub fn is_since(self, start: SystemTime) -> bool {
        (nanoseconds(start)..=nanoseconds(SystemTime::now())).contains(&self.nanoseconds)
    }
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

/// `None` for anything but a regular file, since reading a pipe or a device may never end.
pub fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some(Stamp { bytes: metadata.len(), nanoseconds: metadata.modified().map_or(0, nanoseconds) })
}

/// A checksum of the contents. In a text file, CRLF counts as LF.
pub fn digest(path: &Path) -> String {
    checksum(path).map_or_else(|_| "unreadable".into(), |sum| format!("{sum:08x}"))
}

fn checksum(path: &Path) -> io::Result<u32> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let is_text = memchr::memchr(0, file.fill_buf()?).is_none();
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let buffer = file.fill_buf()?;
        if buffer.is_empty() {
            return Ok(hasher.finalize());
        }
        let carriage_return = if is_text { memchr::memchr(b'\r', buffer) } else { None };
        let length = carriage_return.unwrap_or(buffer.len());
        hasher.update(&buffer[..length]);
        file.consume(length + usize::from(carriage_return.is_some()));
        if carriage_return.is_some() && file.fill_buf()?.first() != Some(&b'\n') {
            hasher.update(b"\r");
        }
    }
}
