//! Wakes the controller's main thread, which waits on a socket so that signals can wake it too.

use std::io::Write;
use std::net::TcpStream;

/// The writing end of the socket that a thread waits on.
pub struct Waker(TcpStream);

impl Waker {
    /// Takes over a connected, non-blocking stream socket of any family.
    pub fn adopt(socket: u64) -> Self {
        // SAFETY: the caller gives the socket up, and only `send` and `close` are used on it.
        Self(unsafe {
            #[cfg(unix)]
            let stream = std::os::fd::FromRawFd::from_raw_fd(socket as i32);
            #[cfg(windows)]
            let stream = std::os::windows::io::FromRawSocket::from_raw_socket(socket);
            stream
        })
    }

    /// Ignores errors: a full socket already holds a wake-up, and a closed one has no reader.
    pub fn wake(&self) {
        let _ = (&self.0).write(&[0]);
    }
}
