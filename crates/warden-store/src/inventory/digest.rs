//! Identifies a file's contents.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

const BUFFER_BYTES: usize = 64 * 1024;

/// A checksum of the contents, or of where a link to a folder leads.
/// In a text file, CRLF counts as LF.
pub fn digest(path: &Path) -> String {
    checksum(path).map_or_else(|_| "unreadable".into(), |sum| format!("{sum:08x}"))
}

fn checksum(path: &Path) -> io::Result<u32> {
    if path.is_dir() {
        return Ok(crc32fast::hash(path.read_link()?.as_os_str().as_encoded_bytes()));
    }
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
