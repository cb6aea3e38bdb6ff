//! Frames on a worker's channel. A test can write to any descriptor, so the bytes are not trusted.
//!
//! A frame is the run's random marker, the body's length and CRC-32, then the body. Bytes between
//! frames are skipped. Bytes inside one are an error, because a message is then lost.

use memchr::memmem;

pub type Marker = [u8; 8];

pub const MAX_BODY: usize = 1 << 30;
const HEADER: usize = 16;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame on the worker's channel was damaged")]
pub struct Damaged;

pub fn encode(marker: Marker, body: &[u8], out: &mut Vec<u8>) {
    out.extend(marker);
    out.extend((body.len() as u32).to_le_bytes());
    out.extend(crc32fast::hash(body).to_le_bytes());
    out.extend(body);
}

pub struct Decoder {
    marker: Marker,
    buffer: Vec<u8>,
    read: usize,
}

impl Decoder {
    pub fn new(marker: Marker) -> Self {
        Self { marker, buffer: Vec::new(), read: 0 }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.read));
        self.buffer.extend(bytes);
    }

    /// The next whole body, or `None` until more is fed.
    pub fn next_body(&mut self) -> Result<Option<&[u8]>, Damaged> {
        let unread = &self.buffer[self.read..];
        let Some(skipped) = memmem::find(unread, &self.marker) else {
            // The tail may be the start of a marker.
            self.read += unread.len().saturating_sub(self.marker.len());
            return Ok(None);
        };
        self.read += skipped;
        let Some((header, rest)) = unread[skipped..].split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let word = |at| u32::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
        let length = word(8) as usize;
        if length > MAX_BODY {
            return Err(Damaged);
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        if crc32fast::hash(body) != word(12) {
            return Err(Damaged);
        }
        self.read += HEADER + length;
        Ok(Some(body))
    }
}
