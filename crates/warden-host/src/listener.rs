//! A TCP listener on the loopback interface, with a thread for each connection.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

/// Writes time out, so that a peer that has stopped reading cannot block the server.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// Accepts connections without authenticating them. Dropping the listener frees the port.
pub struct Listener {
    address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Listener {
    /// Calls `serve` on a new thread for each connection. Port 0 picks a free port.
    pub fn open(port: u16, serve: impl Fn(TcpStream) + Send + Sync + 'static) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let listener = Self { address: socket.local_addr()?, closed: Arc::default() };
        let closed = Arc::clone(&listener.closed);
        let serve = Arc::new(serve);
        thread::Builder::new().spawn(move || {
            for stream in socket.incoming().take_while(|_| !closed.load(SeqCst)).flatten() {
                if configure(&stream).is_ok() {
                    let serve = Arc::clone(&serve);
                    let _ = thread::Builder::new().spawn(move || serve(stream));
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
