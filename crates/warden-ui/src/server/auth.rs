//! Access control. The dashboard can run code, so every request must prove where it comes from.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use warden_host::tokens_match;

const SECURITY_HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// Middleware that refuses a request without the token, or from another site.
pub async fn authorize(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    if !starts_with_token(request.uri().path(), &token) || !is_same_origin(request.headers()) {
        return (StatusCode::FORBIDDEN, "Open the address that pytest printed.").into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn starts_with_token(path: &str, token: &str) -> bool {
    let first_segment = path.split('/').nth(1).unwrap_or_default();
    tokens_match(first_segment.as_bytes(), token.as_bytes())
}

/// Checks `Host` against DNS rebinding, in which a foreign name resolves to loopback, and `Origin`
/// against cross-site requests. Any port is accepted, because the user may have forwarded ours.
fn is_same_origin(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost")
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts(host: &str, origin: Option<&str>) -> bool {
        let mut headers = HeaderMap::new();
        headers.insert(header::HOST, host.parse().unwrap());
        if let Some(origin) = origin {
            headers.insert(header::ORIGIN, origin.parse().unwrap());
        }
        is_same_origin(&headers)
    }

    #[test]
    fn the_token_must_be_the_whole_first_segment() {
        assert!(starts_with_token("/secret/api/update", "secret"));
        for path in ["", "/", "/secre/", "/secrets/", "/api/secret/", "//secret/"] {
            assert!(!starts_with_token(path, "secret"), "{path:?}");
        }
    }

    #[test]
    fn only_loopback_host_names_are_accepted() {
        assert!(accepts("127.0.0.1:8000", None));
        assert!(accepts("localhost", None));
        assert!(!accepts("localhost.example:8000", None));
        assert!(!is_same_origin(&HeaderMap::new()));
    }

    #[test]
    fn an_origin_must_be_the_page_itself() {
        assert!(accepts("localhost:8000", Some("http://localhost:8000")));
        assert!(!accepts("localhost:8000", Some("http://localhost:8001")));
        assert!(!accepts("localhost:8000", Some("null")));
    }
}
