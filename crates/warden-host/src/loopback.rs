//! Authenticated loopback connections between warden's own processes.
//!
//! The client sends the server's token on the first line. After that, both sides send one JSON
//! value per line.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Access, Listener, random_token, tokens_match};

/// How long a new client has to send the token.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(5);

/// Listens on a free loopback port, and accepts only clients that know its token.
pub struct LoopbackServer {
    listener: Listener,
    token: String,
}

impl LoopbackServer {
    /// Calls `serve` on a new thread for each client that sends the right token.
    pub fn open(serve: impl Fn(LoopbackClient) + Send + Sync + 'static) -> io::Result<Self> {
        let token = random_token()?;
        let expected = format!("{token}\n").into_bytes();
        let listener = Listener::open(0, Access::Token, move |mut stream| {
            if authenticate(&mut stream, &expected).unwrap_or(false) {
                serve(LoopbackClient(BufReader::new(stream)));
            }
        })?;
        Ok(Self { listener, token })
    }

    /// `PORT:TOKEN`, which is all that a client needs to connect. The key is a secret.
    pub fn key(&self) -> String {
        format!("{}:{}", self.listener.port(), self.token)
    }
}

fn authenticate(stream: &mut TcpStream, expected: &[u8]) -> io::Result<bool> {
    let mut received = vec![0; expected.len()];
    stream.set_read_timeout(Some(TOKEN_TIMEOUT))?;
    stream.read_exact(&mut received)?;
    stream.set_read_timeout(None)?;
    Ok(tokens_match(&received, expected))
}

/// One client's connection to a [`LoopbackServer`]. Both ends of the connection use this type.
pub struct LoopbackClient(BufReader<TcpStream>);

impl LoopbackClient {
    /// Connects to the server that gave out `key`. See [`LoopbackServer::key`].
    pub fn connect(key: &str) -> io::Result<Self> {
        let (port, token) = key.split_once(':').ok_or(io::ErrorKind::InvalidInput)?;
        let port: u16 = port.parse().map_err(io::Error::other)?;
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.write_all(format!("{token}\n").as_bytes())?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The next message. `None` if the peer has disconnected, or the line is not a valid `T`.
    pub fn read<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).ok()?;
        serde_json::from_slice(&line).ok()
    }

    /// The socket, for [`write_line`] and for shutting the connection down.
    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }
}

/// Sends `value` as one line of JSON.
pub fn write_line(mut to: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    to.write_all(&line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_travel_both_ways_with_their_newlines() {
        let server = LoopbackServer::open(|mut client| {
            let text: String = client.read().unwrap();
            write_line(client.stream(), &text.to_uppercase()).unwrap();
        })
        .unwrap();
        let mut client = LoopbackClient::connect(&server.key()).unwrap();
        write_line(client.stream(), &"one\ntwo").unwrap();
        assert_eq!(client.read::<String>().as_deref(), Some("ONE\nTWO"));
        assert_eq!(client.read::<String>(), None);
    }

    #[test]
    fn a_client_with_the_wrong_token_is_not_served() {
        let server =
            LoopbackServer::open(|client| write_line(client.stream(), &1).unwrap()).unwrap();
        let first_message = |key: &str| LoopbackClient::connect(key).unwrap().read::<u8>();
        assert_eq!(first_message(&server.key()), Some(1));
        assert_eq!(first_message(&format!("{}:{}", server.listener.port(), "x".repeat(32))), None);
    }
}
