//! The port that each worker's debugpy connects to.
//!
//! `debugpy.listen` would start an adapter process with ports that any local user can reach.
//! `debugpy.connect` opens no port, so the relay takes the adapter's place. A debugpy connects once,
//! and its connection serves all of that worker's holds.

use std::io;
use std::sync::mpsc::Sender;

use serde_json::{Value, json};
use warden_host::{Access, Listener, random_token, tokens_match};

use super::framing::{self, Connection};
use super::relay::{ConnectionId, Input};

/// What a worker passes to `debugpy.connect`.
pub struct DebugpyEndpoint {
    pub port: u16,
    pub token: String,
}

impl DebugpyEndpoint {
    /// The worker's number is part of the token, which is all that debugpy passes on.
    pub fn for_worker(&self, worker: usize) -> Value {
        json!({"port": self.port, "token": format!("{}:{worker}", self.token)})
    }
}

/// Sends the messages of each debugpy that knows the token to the loop.
pub fn listen(inputs: Sender<(ConnectionId, Input)>) -> io::Result<(Listener, DebugpyEndpoint)> {
    let token = random_token()?;
    let expected = token.clone();
    let listener = Listener::open(0, Access::Token, move |stream| {
        // These inputs name their worker, so they need no connection id.
        let send = |input| drop(inputs.send((0, input)));
        let Ok(mut connection) = stream.try_clone().map(Connection::new) else { return };
        connection.request("pydevdAuthorize", &json!({"debugServerAccessToken": null}));
        let mut messages = framing::messages(stream);
        let Some(worker) = messages.next().and_then(|m| authorized_worker(&m, &expected)) else {
            return;
        };
        send(Input::DebugpyConnected(worker, connection));
        for message in messages {
            send(Input::FromDebugpy(worker, Some(message)));
        }
        send(Input::FromDebugpy(worker, None));
    })?;
    let port = listener.port();
    Ok((listener, DebugpyEndpoint { port, token }))
}

fn authorized_worker(response: &Value, expected: &str) -> Option<usize> {
    let (token, worker) = response["body"]["clientAccessToken"].as_str()?.split_once(':')?;
    worker.parse().ok().filter(|_| tokens_match(token.as_bytes(), expected.as_bytes()))
}

/// Runs an empty session, because `debugpy.connect` blocks until a client has configured debugpy.
/// The worker then returns from that call even if its hold has ended meanwhile.
pub fn unblock(debugpy: &mut Connection) {
    for command in ["attach", "configurationDone", "disconnect"] {
        debugpy.request(command, &json!({}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_token_names_a_worker() {
        let endpoint = DebugpyEndpoint { port: 0, token: "secret".into() };
        let worker = |token: &Value| {
            authorized_worker(&json!({"body": {"clientAccessToken": token}}), "secret")
        };
        assert_eq!(worker(&endpoint.for_worker(3)["token"]), Some(3));
        for wrong in [json!(null), json!("secret"), json!(":3"), json!("secres:3")] {
            assert_eq!(worker(&wrong), None, "{wrong}");
        }
    }
}
