//! Messages, with descriptors, between the engine and a keeper.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{KeeperCommand, Program};

/// Whether a keeper acknowledges [`Request::Start`]. macOS can discard a socket in flight once the
/// sender closes it, so the sender must wait until the socket has arrived.
pub const ACKNOWLEDGE_START: bool = cfg!(target_os = "macos");

/// A message on a keeper's control socket.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    KeeperCommand(KeeperCommand),
    /// Starts a keeper and its worker. The attached descriptors are the new keeper's control
    /// socket, then the worker's channel, stdout, stderr and optionally stdin. Without a program
    /// the worker is a fork.
    Start(Option<Program>),
    /// Has the root keeper remove this folder when it exits, and exit when the controller dies.
    RemoveAtEnd(OsString),
    /// Has the root keeper take a marker, which all its descendants inherit.
    SetMarker(u64),
}

/// Sends a length-prefixed message. The descriptors are attached to its first byte.
pub fn send(mut socket: &UnixStream, message: &impl Serialize, fds: &[RawFd]) -> io::Result<()> {
    let body = postcard::to_stdvec(message).map_err(io::Error::other)?;
    let bytes = [&(body.len() as u32).to_le_bytes()[..], &body].concat();
    let mut sent = 0;
    if !fds.is_empty() {
        let (first, rights) = ([IoSlice::new(&bytes[..1])], [ControlMessage::ScmRights(fds)]);
        sent = retry_on_eintr(|| {
            sendmsg::<()>(socket.as_raw_fd(), &first, &rights, MsgFlags::empty(), None)
        })?;
    }
    socket.write_all(&bytes[sent..])
}

/// Receives a message and its descriptors. Fails once the other side has closed the socket.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = [0; 4];
    let mut fds = Vec::new();
    let read = retry_on_eintr(|| {
        let mut space = nix::cmsg_space!([RawFd; 5]);
        let mut first = [IoSliceMut::new(&mut length[..1])];
        let got =
            recvmsg::<()>(socket.as_raw_fd(), &mut first, Some(&mut space), MsgFlags::empty())?;
        for control in got.cmsgs()? {
            if let ControlMessageOwned::ScmRights(rights) = control {
                // SAFETY: the kernel just made these descriptors for this process.
                fds.extend(rights.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
            }
        }
        Ok(got.bytes)
    })?;
    for fd in &fds {
        fcntl(fd, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    socket.read_exact(&mut length[read..])?;
    let mut body = vec![0; u32::from_le_bytes(length) as usize];
    socket.read_exact(&mut body)?;
    Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, fds))
}

fn retry_on_eintr<T>(mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptors_arrive_with_their_own_message() {
        let (sender, receiver) = UnixStream::pair().unwrap();
        let (mut reader, writer) = io::pipe().unwrap();
        send(&sender, &"first", &[]).unwrap();
        send(&sender, &"second", &[writer.as_raw_fd()]).unwrap();

        let (text, fds) = receive::<String>(&receiver).unwrap();
        assert_eq!((text.as_str(), fds.len()), ("first", 0));
        let (text, mut fds) = receive::<String>(&receiver).unwrap();
        assert_eq!((text.as_str(), fds.len()), ("second", 1));
        io::PipeWriter::from(fds.remove(0)).write_all(b"x").unwrap();
        let mut byte = [0];
        reader.read_exact(&mut byte).unwrap();
        assert_eq!(&byte, b"x");
    }

    #[test]
    fn a_message_that_is_cut_short_is_an_error() {
        for sent in [&[][..], &[9, 0], &[9, 0, 0, 0, 1]] {
            let (mut sender, receiver) = UnixStream::pair().unwrap();
            sender.write_all(sent).unwrap();
            drop(sender);
            assert!(receive::<String>(&receiver).is_err());
        }
    }
}
