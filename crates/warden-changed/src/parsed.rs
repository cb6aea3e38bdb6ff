//! The parsed source files of the last run, so that each process need not parse them again.
//!
//! The file is beside the record, and is only a cache: one that cannot be used counts as empty.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Map;
use crate::outline::{self, Outline, Sharing};
use crate::stored::Format;

const FORMAT: Format = Format { magic: b"pytest-warden sources\n", version: outline::VERSION };

/// All that is known of a source file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parsed {
    pub outline: Outline,
    /// For each function of the outline.
    pub sharing: Vec<Sharing>,
}

/// By the digest of the source.
pub type ParsedSources = Map<u64, Parsed>;

fn beside(record: &Path) -> PathBuf {
    record.with_added_extension("sources")
}

pub fn read(record: &Path) -> ParsedSources {
    FORMAT.read(&beside(record)).ok().flatten().map(|(sources, _)| sources).unwrap_or_default()
}

pub fn write(record: &Path, sources: &ParsedSources) -> io::Result<()> {
    FORMAT.write(&beside(record), sources)
}
