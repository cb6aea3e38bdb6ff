//! Stands in for `hash_secret` where a process's start cannot be traced.

use std::io;

/// Always `None`, since no later Python could be given the secret.
pub fn hash_secret() -> Option<[u8; 24]> {
    None
}

pub fn give_hash_secret_to_next_program(_secret: [u8; 24]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
