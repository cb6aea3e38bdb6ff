//! Refuses other local users, who can read the page's token in a browser's command line.

use std::io;
use std::net::SocketAddr;

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use warden_host::Access;

/// Closes each connection that is known to be another user's.
pub(super) struct OwnUserListener(pub TcpListener);

impl Listener for OwnUserListener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let (stream, client) = Listener::accept(&mut self.0).await;
            let admitted = stream.into_std().ok().filter(|stream| Access::Token.admits(stream));
            if let Some(Ok(stream)) = admitted.map(TcpStream::from_std) {
                return (stream, client);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
