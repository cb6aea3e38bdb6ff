//! The worker's end of its connection to the engine.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::fcntl::{FcntlArg, fcntl};

/// The reading half of the connection between the engine and a worker.
pub type ChannelReader = UnixStream;
/// The writing half of the connection between the engine and a worker.
pub type ChannelWriter = UnixStream;

/// The lowest number for our own descriptors in a worker. It is above the numbers that tests open,
/// close and overwrite, and below macOS's default limit of 256.
const MIN_HIGH_FD: RawFd = if cfg!(target_os = "macos") { 200 } else { 900 };

/// A worker's connection to the engine.
pub struct Channel(pub(super) UnixStream);

impl Channel {
    /// Opens the address that [`crate::Spawner::start`] appended to the worker's arguments.
    pub fn open(address: &str) -> io::Result<Self> {
        let (channel, death_pipe) = address.split_once(',').ok_or(io::ErrorKind::InvalidInput)?;
        let [channel, death_pipe] = [channel, death_pipe].map(|number| {
            // SAFETY: the keeper left these descriptors open for this call alone.
            number.parse().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).map_err(io::Error::other)
        });
        // The death pipe stays open for the life of this process, but children do not inherit it.
        std::mem::forget(high_copy(death_pipe?.as_fd())?);
        Self::new(&channel?)
    }

    pub(super) fn new(fd: &OwnedFd) -> io::Result<Self> {
        Ok(Self(high_copy(fd.as_fd())?.into()))
    }

    pub fn reader(&self) -> &ChannelReader {
        &self.0
    }

    pub fn writer(&self) -> &ChannelWriter {
        &self.0
    }
}

/// Duplicates a descriptor to a high number if the limit allows, and otherwise to any number.
pub(super) fn high_copy(fd: BorrowedFd) -> io::Result<OwnedFd> {
    let copy = fcntl(fd, FcntlArg::F_DUPFD_CLOEXEC(MIN_HIGH_FD))
        .or_else(|_| fcntl(fd, FcntlArg::F_DUPFD_CLOEXEC(0)))?;
    // SAFETY: the call just made this descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

/// Moves a descriptor that the caller owns to where a test is unlikely to close or reuse it.
pub fn move_to_high_fd(fd: RawFd) -> io::Result<RawFd> {
    // SAFETY: the caller gives the descriptor up.
    high_copy(unsafe { OwnedFd::from_raw_fd(fd) }.as_fd()).map(OwnedFd::into_raw_fd)
}
