//! The Debug Adapter Protocol's framing.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};

use serde_json::{Value, json};

const LONGEST_HEADER: u64 = 200;
const LONGEST_BODY: usize = 64 << 20;

/// Ends at anything that is not DAP, such as the request of a web page that aims at this port.
pub fn messages(stream: impl Read) -> impl Iterator<Item = Value> {
    let mut reader = BufReader::new(stream);
    std::iter::from_fn(move || {
        let mut header = || {
            let mut line = String::new();
            (&mut reader).take(LONGEST_HEADER).read_line(&mut line).ok().map(|_| line)
        };
        let length = header()?.strip_prefix("Content-Length:")?.trim().parse().ok()?;
        while header()?.contains(':') {}
        let mut body = vec![0; Some(length).filter(|&length| length <= LONGEST_BODY)?];
        reader.read_exact(&mut body).ok()?;
        serde_json::from_slice(&body).ok().filter(Value::is_object)
    })
}

/// Dropping it closes the connection.
pub struct Connection {
    stream: TcpStream,
    sent: u64,
}

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        Self { stream, sent: 0 }
    }

    /// Returns the message's number. After a failure, the connection's reader sees its end.
    pub fn send(&mut self, mut message: Value) -> u64 {
        self.sent += 1;
        message["seq"] = self.sent.into();
        let body = message.to_string();
        let framed = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        if self.stream.write_all(framed.as_bytes()).is_err() {
            let _ = self.stream.shutdown(Shutdown::Both);
        }
        self.sent
    }

    pub fn request(&mut self, command: &str, arguments: &Value) -> u64 {
        self.send(json!({"type": "request", "command": command, "arguments": arguments}))
    }

    pub fn event(&mut self, event: &str, body: &Value) {
        self.send(json!({"type": "event", "event": event, "body": body}));
    }

    pub fn answer(&mut self, request: &Value, result: Result<Value, &str>) {
        let mut response = json!({
            "type": "response",
            "request_seq": request["seq"],
            "command": request["command"],
            "success": result.is_ok(),
        });
        match result {
            Ok(body) => response["body"] = body,
            Err(message) => response["message"] = message.into(),
        }
        self.send(response);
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

    #[test]
    fn only_dap_is_read() {
        let framed = "Content-Length: 9\r\n\r\n{\"seq\":1}";
        assert_eq!(messages(framed.repeat(2).as_bytes()).count(), 2);
        let from_a_page = format!("POST / HTTP/1.1\r\nContent-Length: 30\r\n\r\n{framed}");
        for junk in
            [&from_a_page, "Content-Length: 99999999999\r\n\r\n", "Content-Length: 1\r\n\r\n1"]
        {
            assert_eq!(messages(junk.as_bytes()).count(), 0);
        }
    }
}
