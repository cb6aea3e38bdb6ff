//! A loopback port for our own processes. They show a token, then speak JSON, a value on each line.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A peer that has stopped reading must not stop us.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(5));

pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

/// Takes as long wherever the two differ.
pub fn tokens_match(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.iter().zip(b).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
}

/// Serves each connection on a thread of its own. Dropping it frees the port.
pub struct Listener {
    address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Listener {
    pub fn open(port: u16, serve: impl Fn(TcpStream) + Send + Sync + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let this = Self { address: listener.local_addr()?, closed: Arc::default() };
        let (closed, serve) = (Arc::clone(&this.closed), Arc::new(serve));
        thread::Builder::new().spawn(move || {
            for stream in listener.incoming().take_while(|_| !closed.load(SeqCst)).flatten() {
                let serve = Arc::clone(&serve);
                if stream.set_nodelay(true).and(stream.set_write_timeout(PATIENCE)).is_ok() {
                    let _ = thread::Builder::new().spawn(move || serve(stream));
                }
            }
        })?;
        Ok(this)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        // Only a connection wakes the thread that accepts them.
        let _ = TcpStream::connect(self.address);
    }
}

pub struct LoopbackServer {
    listener: Listener,
    token: String,
}

impl LoopbackServer {
    pub fn open(welcome: impl Fn(LoopbackClient) + Send + Sync + 'static) -> io::Result<Self> {
        let token = random_token()?;
        let expected = format!("{token}\n").into_bytes();
        let listener = Listener::open(0, move |mut stream| {
            let mut shown = vec![0; expected.len()];
            let read = stream.set_read_timeout(PATIENCE).and(stream.read_exact(&mut shown));
            if read.and(stream.set_read_timeout(None)).is_ok() && tokens_match(&shown, &expected) {
                welcome(LoopbackClient(BufReader::new(stream)));
            }
        })?;
        Ok(Self { listener, token })
    }

    /// All that a client needs to get in.
    pub fn key(&self) -> String {
        format!("{}:{}", self.listener.port(), self.token)
    }
}

pub struct LoopbackClient(BufReader<TcpStream>);

impl LoopbackClient {
    /// Goes in by the door whose [`LoopbackServer::key`] this is.
    pub fn connect(key: &str) -> io::Result<Self> {
        let (port, token) = key.split_once(':').ok_or(io::ErrorKind::InvalidInput)?;
        let port: u16 = port.parse().map_err(io::Error::other)?;
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.write_all(format!("{token}\n").as_bytes())?;
        Ok(Self(BufReader::new(stream)))
    }

    /// `None` once the other side is gone.
    pub fn read<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).ok()?;
        serde_json::from_slice(&line).ok()
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }
}

pub fn write_line(mut to: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    to.write_all(&line)
}
