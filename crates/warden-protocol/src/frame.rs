//! Frames on a worker's channel. A test can write to any descriptor, so the bytes are not trusted.
//!
//! A frame is the run's random marker, the body's length and CRC-32, then the body. Bytes between
//! frames are skipped. Stray bytes inside a frame are an error, because a message is then lost.

use memchr::memmem;

/// The random bytes that begin each frame of a run.
pub type Marker = [u8; 8];

/// A greater length in a header can only come from damage.
pub const MAX_BODY: usize = 1 << 30;
const HEADER: usize = 16;
// Offsets in the header.
const LENGTH_AT: usize = 8;
const CHECKSUM_AT: usize = 12;

/// A frame's length or checksum is wrong.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame on the worker's channel was damaged")]
pub struct Damaged;

/// Appends a frame that holds `body` to `out`.
pub fn encode(marker: Marker, body: &[u8], out: &mut Vec<u8>) {
    out.extend(marker);
    out.extend((body.len() as u32).to_le_bytes());
    out.extend(crc32fast::hash(body).to_le_bytes());
    out.extend(body);
}

/// Finds the frames in a stream of bytes.
pub struct Decoder {
    marker: Marker,
    buffer: Vec<u8>,
    /// How many bytes of the buffer have been decoded or skipped.
    read: usize,
}

impl Decoder {
    pub fn new(marker: Marker) -> Self {
        Self { marker, buffer: Vec::new(), read: 0 }
    }

    /// Adds bytes from the channel.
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
        let length = word(LENGTH_AT) as usize;
        if length > MAX_BODY {
            return Err(Damaged);
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        if crc32fast::hash(body) != word(CHECKSUM_AT) {
            return Err(Damaged);
        }
        self.read += HEADER + length;
        Ok(Some(body))
    }
}
