//! A TCP listener on the loopback interface that refuses other local users.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use warden_process::{SocketOwner, socket_owner};

/// Writes time out, so that a peer that has stopped reading cannot block the server.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// What guards a port. Another user's connection is refused in either case.
pub enum Access {
    /// The client's user is the only guard, so a client whose user is unknown is refused too. A
    /// refused client is sent `refusal`, and nothing is read from it.
    OwnUser { refusal: Vec<u8> },
    /// The server demands a token, so a client whose user is unknown may present one.
    Token,
}

impl Access {
    /// Whether a connection that a server has accepted may be served.
    pub fn admits(&self, stream: &TcpStream) -> bool {
        // On macOS, asking starts a process and never shows that the user is another.
        if cfg!(target_os = "macos") && matches!(self, Self::Token) {
            return true;
        }
        let (Ok(client), Ok(server)) = (stream.peer_addr(), stream.local_addr()) else {
            return false;
        };
        let owner = socket_owner(client, server);
        if let (SocketOwner::OwnUser, _) | (SocketOwner::Unknown, Self::Token) = (owner, self) {
            return true;
        }
        tracing::debug!(%client, %server, ?owner, "refusing a connection");
        false
    }
}

/// Serves each connection that its [`Access`] admits. Dropping the listener frees the port.
pub struct Listener {
    address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Listener {
    /// Calls `serve` on a new thread for each connection. Port 0 picks a free port.
    pub fn open(
        port: u16,
        access: Access,
        serve: impl Fn(TcpStream) + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let listener = Self { address: socket.local_addr()?, closed: Arc::default() };
        let closed = Arc::clone(&listener.closed);
        let serve = Arc::new(serve);
        thread::Builder::new().spawn(move || {
            for stream in socket.incoming().take_while(|_| !closed.load(SeqCst)).flatten() {
                if configure(&stream).is_err() {
                    continue;
                }
                if access.admits(&stream) {
                    let serve = Arc::clone(&serve);
                    let _ = thread::Builder::new().spawn(move || serve(stream));
                } else if let Access::OwnUser { refusal } = &access {
                    let _ = (&stream).write_all(refusal);
                }
            }
        })?;
        Ok(listener)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        // The thread is blocked in `accept`, and only a connection wakes it.
        let _ = TcpStream::connect(self.address);
    }
}

fn configure(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(WRITE_TIMEOUT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_client_is_served() {
        let access = Access::OwnUser { refusal: b"refused".to_vec() };
        let listener =
            Listener::open(0, access, |mut to| to.write_all(b"served").unwrap()).unwrap();
        let client = TcpStream::connect(listener.address).unwrap();
        assert_eq!(io::read_to_string(client).unwrap(), "served");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_client_that_has_closed_is_not_taken_for_our_own() {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let client = TcpStream::connect(socket.local_addr().unwrap()).unwrap();
        let (stream, _) = socket.accept().unwrap();
        let own_user = Access::OwnUser { refusal: Vec::new() };
        assert!(own_user.admits(&stream));
        // What the client sent before closing could still be read, and acted on.
        drop(client);
        assert!(!own_user.admits(&stream));
        assert!(Access::Token.admits(&stream));
    }

    /// Java's sockets are of this kind, and so are those of editors that are written in Java.
    #[test]
    #[cfg(target_os = "linux")]
    fn our_own_ipv6_socket_is_admitted() {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = (Ipv4Addr::LOCALHOST.to_ipv6_mapped(), socket.local_addr().unwrap().port());
        // A kernel without IPv6 has no such client.
        let Ok(_client) = TcpStream::connect(address) else { return };
        assert!(Access::OwnUser { refusal: Vec::new() }.admits(&socket.accept().unwrap().0));
    }
}
