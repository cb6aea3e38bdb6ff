//! DAP's framing: a `Content-Length` header, an empty line, and a JSON body.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::{Value, json};

const MAX_HEADER_BYTES: u64 = 200;
const MAX_BODY_BYTES: usize = 64 << 20;

/// Reads messages until the stream ends or holds anything that is not DAP.
///
/// Stopping matters for security: a web page can send an HTTP request to a loopback port, with a
/// DAP message as its body.
pub fn messages(stream: impl Read) -> impl Iterator<Item = Value> {
    let mut reader = BufReader::new(stream);
    std::iter::from_fn(move || read_message(&mut reader))
}

fn read_message(reader: &mut impl BufRead) -> Option<Value> {
    let length = read_header(reader)?.strip_prefix("Content-Length:")?.trim().parse().ok()?;
    // Skip any other headers, and the empty line after them.
    while read_header(reader)?.contains(':') {}
    if length > MAX_BODY_BYTES {
        return None;
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    serde_json::from_slice(&body).ok().filter(Value::is_object)
}

fn read_header(reader: &mut impl BufRead) -> Option<String> {
    let mut line = String::new();
    reader.take(MAX_HEADER_BYTES).read_line(&mut line).ok()?;
    Some(line)
}

pub fn frame(message: &Value) -> Vec<u8> {
    let body = message.to_string();
    format!("Content-Length: {}\r\n\r\n{body}", body.len()).into_bytes()
}

pub fn response(request: &Value, result: Result<Value, RequestError>) -> Value {
    let mut response = json!({
        "type": "response",
        "request_seq": request["seq"],
        "command": request["command"],
        "success": result.is_ok(),
    });
    match result {
        Ok(body) => response["body"] = body,
        Err(error) => response["message"] = error.to_string().into(),
    }
    response
}

/// Why the relay refuses a request. The editor shows the message to the user.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum RequestError {
    #[error("Another debugger is attached.")]
    AlreadyAttached,
    #[error("pytest is running: use \"attach\".")]
    LaunchUnsupported,
    #[error("No test is held.")]
    NoTestHeld,
    #[error("The editor must run as the same user as pytest, on the same machine.")]
    OtherUser,
    #[error("The test has gone on.")]
    TestResumed,
}

/// The sending half of a connection to the editor or to debugpy. Dropping it closes the socket.
pub struct Connection {
    stream: TcpStream,
    last_seq: u64,
}

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, last_seq: 0 }
    }

    /// Returns the sequence number that the message was given.
    ///
    /// A failed write shuts the socket down, so that the reading thread reports the disconnection.
    pub fn send(&mut self, mut message: Value) -> u64 {
        self.last_seq += 1;
        message["seq"] = self.last_seq.into();
        if self.stream.write_all(&frame(&message)).is_err() {
            let _ = self.stream.shutdown(Shutdown::Both);
        }
        self.last_seq
    }

    pub fn request(&mut self, command: &str, arguments: &Value) -> u64 {
        self.send(json!({"type": "request", "command": command, "arguments": arguments}))
    }

    pub fn event(&mut self, event: &str, body: &Value) {
        self.send(json!({"type": "event", "event": event, "body": body}));
    }

    pub fn respond(&mut self, request: &Value, result: Result<Value, RequestError>) {
        self.send(response(request, result));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: &str = "Content-Length: 9\r\n\r\n{\"seq\":1}";

    fn count(input: &str) -> usize {
        messages(input.as_bytes()).count()
    }

    #[test]
    fn consecutive_messages_are_read() {
        assert_eq!(count(&FRAME.repeat(2)), 2);
    }

    #[test]
    fn other_headers_are_skipped() {
        assert_eq!(count("Content-Length: 2\r\nContent-Type: json\r\n\r\n{}"), 1);
    }

    #[test]
    fn a_message_inside_an_http_request_is_not_read() {
        assert_eq!(count(&format!("POST / HTTP/1.1\r\nContent-Length: 30\r\n\r\n{FRAME}")), 0);
    }

    #[test]
    fn reading_stops_at_an_oversized_truncated_or_malformed_message() {
        assert_eq!(count("Content-Length: 99999999999\r\n\r\n"), 0);
        assert_eq!(count("Content-Length: 9\r\n\r\n{}"), 0);
        assert_eq!(count(&format!("Content-Length: 1\r\n\r\n1{FRAME}")), 0);
    }
}
