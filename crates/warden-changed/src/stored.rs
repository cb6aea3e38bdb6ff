//! A file with a first line, a version and a checksum, and then a value in the postcard encoding.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

/// Why a file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a record of pytest-warden's")]
    Foreign,
    #[error("its format is version {found}, and this pytest-warden has version {own}")]
    Version { found: u32, own: u32 },
    #[error("it is damaged")]
    Damaged,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One kind of such a file.
pub struct Format {
    pub magic: &'static [u8],
    pub version: u32,
}

impl Format {
    /// Returns the value and its checksum, or `None` if there is no file.
    pub fn read<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<(T, u64)>, Error> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            result => result?,
        };
        let Some(rest) = bytes.strip_prefix(self.magic) else {
            return Err(if self.magic.starts_with(&bytes) {
                Error::Damaged
            } else {
                Error::Foreign
            });
        };
        let (version, rest) = rest.split_first_chunk().ok_or(Error::Damaged)?;
        let found = u32::from_le_bytes(*version);
        if found != self.version {
            return Err(Error::Version { found, own: self.version });
        }
        let (checksum, body) = rest.split_first_chunk().ok_or(Error::Damaged)?;
        let checksum = Some(u64::from_le_bytes(*checksum)).filter(|&it| it == xxh3_64(body));
        let value = checksum.and_then(|it| Some((postcard::from_bytes(body).ok()?, it)));
        value.map(Some).ok_or(Error::Damaged)
    }

    /// Replaces the file in one step. Only its owner can read it.
    pub fn write(&self, path: &Path, value: &impl Serialize) -> io::Result<()> {
        let body = postcard::to_stdvec(value).map_err(io::Error::other)?;
        let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        for part in [self.magic, &self.version.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body]
        {
            draft.write_all(part)?;
        }
        draft.persist(path)?;
        Ok(())
    }
}
