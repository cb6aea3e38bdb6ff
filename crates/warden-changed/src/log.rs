//! The file to which each process of a run appends what it has observed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::fact::{Fact, Input, Role};
use crate::parsed::Parsed;
use crate::place::Place;
use crate::plan::Collected;

/// A stretch of a process's life whose uses are gathered together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scope {
    /// Imports, hooks and whatever else can affect every test.
    Session,
    /// What pytest reads to find the tests.
    Discovery,
    /// The import of a test module that has no effect outside itself.
    Module(Place),
    /// The calls of a function that can keep its result. If it does so in its arguments, only the
    /// calls with an object that the running test has not made.
    Memoizer(Place, String),
    /// The set-up and teardown of a fixture that is wider than a function.
    Fixture,
    Test {
        key: u64,
        signature: u64,
    },
}

/// Something that a scope has used or done.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Use {
    Fact(Fact),
    /// An input that a library has read, and may have kept. It counts unless the run changes it.
    Kept(Input, u64),
    /// An input that the controller reads after the run.
    Later(Input),
    /// Everything that another scope of this process has used.
    Scope(u32),
    /// A read of a temporary file that the run has made.
    Product(Place),
    Write {
        place: Place,
        is_new: bool,
    },
}

/// A source file as a process has loaded it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub place: Place,
    pub role: Role,
    pub digest: u64,
    /// Whether the file is younger than the process, so that Python may have read another version.
    pub is_young: bool,
    /// `None` if it is in the [cache](crate::parsed).
    pub parsed: Option<Parsed>,
}

/// What a process has observed since its last chunk. It numbers its scopes and uses from 0.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    pub process: u64,
    /// In a fork's first chunk: the process whose numbering it goes on with.
    pub parent: Option<u64>,
    pub sources: Vec<Source>,
    pub scopes: Vec<Scope>,
    pub uses: Vec<Use>,
    /// Pairs of a scope and one of its uses.
    pub pairs: Vec<(u32, u32)>,
    /// The tests and fixtures that have ended.
    pub ended: Vec<u32>,
    /// The imports with effects, in order. See [`Collected::imports`].
    pub imports: Vec<Place>,
    /// The test modules whose import has loaded another module.
    pub importers: Vec<Place>,
    pub opens: Vec<(Place, u32)>,
    pub collected: Option<Collected>,
}

/// Opens the log for each chunk, because a test may count or close the open descriptors.
pub fn append(log: &Path, chunk: &Chunk) -> io::Result<()> {
    let bytes = postcard::to_stdvec_cobs(chunk).map_err(io::Error::other)?;
    File::options().append(true).open(log)?.write_all(&bytes)
}

/// Fails if a kill or a full disk has cut a chunk short.
pub fn read(log: &mut File) -> io::Result<Vec<Chunk>> {
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes)?;
    // Each chunk ends with its only zero byte.
    let chunks = bytes.split_inclusive_mut(|&byte| byte == 0);
    chunks.map(|chunk| postcard::from_bytes_cobs(chunk).map_err(io::Error::other)).collect()
}
