//! Atomic words that several processes share through a mapped file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use memmap2::MmapRaw;

/// An array of atomic words in a memory-mapped file.
pub struct SharedWords(MmapRaw);

impl SharedWords {
    pub fn create(path: &Path, words: usize) -> io::Result<Self> {
        // Write the zeroes out. With a sparse file, a full disk would cause a SIGBUS later.
        File::create_new(path)?.write_all(&vec![0; words * size_of::<u64>()])?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        MmapRaw::map_raw(&OpenOptions::new().read(true).write(true).open(path)?).map(Self)
    }
}

impl Deref for SharedWords {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        let words = self.0.len() / size_of::<u64>();
        // SAFETY: the mapping lives as long as `self`, and every process treats it as atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), words) }
    }
}
