//! The dashboard's server. It can run code, so every request must prove where it comes from.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use warden_engine::history::Store;
use warden_host::{random_token, tokens_match};
use warden_report::VIEWS;

use crate::host::Shared;
use crate::messages::ToController;
use crate::model::{DashboardModel, Stage};
use crate::run_loop::{Input, Selection};

macro_rules! embedded {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../page/", $name)))),*] };
}
const FILES: [(&str, &str); 10] = embedded![
    "index.html",
    "ui.css",
    "app.js",
    "link.js",
    "model.js",
    "overview.js",
    "running.js",
    "test.js",
    "top.js",
    "tree.js"
];
const HEADERS: [(&str, &str); 4] = [
    ("content-security-policy", "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];
/// A request for news is answered after this long even if there is none.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

type Host = State<Arc<Shared>>;

/// Serves for as long as the process lives. Returns the page's address.
pub fn serve(port: u16, shared: Arc<Shared>) -> io::Result<String> {
    let (listener, token) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, random_token()?);
    listener.set_nonblocking(true)?;
    let address = format!("http://{}/{token}/", listener.local_addr()?);
    let router = Router::new()
        .route("/{token}/", get(|| async { file("index.html") }))
        .route(
            "/{token}/{name}",
            get(|Path((_, name)): Path<(String, String)>| async move { file(&name) }),
        )
        .route("/{token}/api/update", get(update))
        .route("/{token}/api/test", get(test))
        .route("/{token}/api/act", post(act))
        .layer(middleware::from_fn_with_state(Arc::from(token), guard))
        .with_state(shared);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let run = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await };
    thread::Builder::new().name("warden-ui".into()).spawn(move || runtime.block_on(run))?;
    Ok(address)
}

/// Any port will do, for one that is forwarded. Another name may have been bound to loopback.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    matches!(name, "127.0.0.1" | "localhost")
        && headers.get(header::ORIGIN).is_none_or(|origin| *origin == format!("http://{host}"))
}

async fn guard(State(token): State<Arc<str>>, request: Request, next: Next) -> Response {
    let shown = request.uri().path().split('/').nth(1).unwrap_or_default();
    if !tokens_match(shown.as_bytes(), token.as_bytes()) || !is_from_own_page(request.headers()) {
        return (StatusCode::FORBIDDEN, "Open the address that pytest printed.").into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn file(name: &str) -> Response {
    let Some((_, text)) = FILES.iter().chain(&VIEWS).find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = name.rsplit('.').next().unwrap_or_default().replace("js", "javascript");
    ([(header::CONTENT_TYPE, format!("text/{kind}; charset=utf-8"))], *text).into_response()
}

#[derive(Deserialize)]
struct Seen {
    version: u64,
    epoch: u64,
    cursor: usize,
}

async fn update(State(shared): Host, Query(seen): Query<Seen>) -> Json<Value> {
    shared.model().has_viewer = true;
    let mut versions = shared.version.subscribe();
    let _ = tokio::time::timeout(LONGEST_WAIT, versions.wait_for(|&now| now != seen.version)).await;
    let version = *versions.borrow();
    let mut update = shared.model().update(seen.epoch, seen.cursor);
    update["version"] = version.into();
    Json(update)
}

#[derive(Deserialize)]
struct Named {
    epoch: u64,
    test: usize,
}

async fn test(State(shared): Host, Query(named): Query<Named>) -> Result<Json<Value>, StatusCode> {
    let (mut page, id, history) = {
        let model = shared.model();
        let page = model.page(named.test).filter(|_| named.epoch == model.epoch);
        if let Some((worker, _)) = model.running(named.test) {
            shared.tell(Input::Forward(ToController::Inspect { worker, stacks: false }));
        }
        (
            page.ok_or(StatusCode::CONFLICT)?,
            model.tests[named.test].id.clone(),
            model.history.clone(),
        )
    };
    let read =
        move || Store::open(&history.filter(|path| path.exists())?).ok()?.test(id.as_bytes()).ok();
    let samples = tokio::task::spawn_blocking(read).await.ok().flatten().unwrap_or_default();
    page["history"] = samples.iter().rev().map(|s| json!([s.outcome, s.seconds])).collect();
    Ok(Json(page))
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Stop,
    RerunAll,
    RerunFailed,
    RerunFile,
    RerunTest,
    Debug,
    Kill,
    Stacks,
}

/// A test is named by its number, so that nothing but a collected test can be asked for.
#[derive(Deserialize)]
struct Action {
    verb: Verb,
    epoch: u64,
    test: Option<usize>,
}

async fn act(State(shared): Host, Json(action): Json<Action>) -> StatusCode {
    let input = decide(&shared.model(), &action);
    input.map(|input| shared.tell(input)).map_or(StatusCode::CONFLICT, |()| StatusCode::NO_CONTENT)
}

fn decide(model: &DashboardModel, action: &Action) -> Option<Input> {
    let number = action.test.filter(|_| action.epoch == model.epoch);
    let id = || Some(model.tests.get(number?)?.id.clone());
    let rerun = |selection| model.head.takes_reruns.then_some(Input::Rerun(selection));
    let tests = |ids| Selection { ids, ..Selection::default() };
    match action.verb {
        Verb::Stop => (model.head.stage != Stage::Finished).then_some(Input::Stop),
        Verb::RerunAll => rerun(Selection::default()),
        Verb::RerunFailed => {
            let failed = model.tests.iter().filter(|test| test.has_failed);
            let ids: Vec<_> = failed.map(|test| test.id.clone()).collect();
            rerun(tests(Some(ids).filter(|ids| !ids.is_empty())?))
        }
        Verb::RerunFile => {
            let file = id()?.split("::").next().map(str::to_owned);
            rerun(Selection { file, ..Selection::default() })
        }
        Verb::RerunTest => rerun(tests(vec![id()?])),
        Verb::Debug => rerun(Selection { debug: true, ..tests(vec![id()?]) }),
        Verb::Kill => model
            .running(number?)
            .map(|(worker, test)| Input::Forward(ToController::Kill { worker, test })),
        Verb::Stacks => {
            let (worker, _) = model.running(number?)?;
            Some(Input::Forward(ToController::Inspect { worker, stacks: true }))
        }
    }
}
