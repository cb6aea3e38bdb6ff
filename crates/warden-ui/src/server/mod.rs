//! The dashboard's HTTP server: the page's files, and the API that the page calls.

mod actions;
mod auth;
mod files;
mod listener;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Deserialize;
use serde_json::{Value, json};
use warden_host::random_token;
use warden_store::history::Store;

use self::actions::Action;
use self::listener::OwnUserListener;
use crate::host::SharedState;
use crate::messages::ToController;
use crate::run_loop::Input;

/// A request for an update is answered after this long, even if nothing has changed.
const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(20);

/// Serves on a thread for as long as the process lives. Returns the page's URL, with its token.
pub fn serve(port: u16, shared: Arc<SharedState>) -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    listener.set_nonblocking(true)?;
    let token = random_token()?;
    let url = format!("http://{}/{token}/", listener.local_addr()?);
    let file = |Path((_, name)): Path<(String, String)>| async move { files::response(&name) };
    let router = Router::new()
        .route("/{token}/", get(|| async { files::response("index.html") }))
        .route("/{token}/{name}", get(file))
        .route("/{token}/api/update", get(get_update))
        .route("/{token}/api/test", get(get_test))
        .route("/{token}/api/act", post(post_action))
        .layer(middleware::from_fn_with_state(Arc::from(token), auth::authorize))
        .with_state(shared);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let run = async { axum::serve(OwnUserListener(listener.try_into()?), router).await };
    thread::Builder::new().name("warden-ui".into()).spawn(move || runtime.block_on(run))?;
    Ok(url)
}

/// What the page has received so far.
#[derive(Deserialize)]
struct UpdateQuery {
    version: u64,
    epoch: u64,
    /// How many attempts of `epoch`.
    cursor: usize,
}

/// A long poll: waits until the model differs from the page's version, and returns the changes.
async fn get_update(
    State(shared): State<Arc<SharedState>>,
    Query(query): Query<UpdateQuery>,
) -> Json<Value> {
    shared.model().has_viewer = true;
    let mut versions = shared.version.subscribe();
    let changed = versions.wait_for(|&version| version != query.version);
    let _ = tokio::time::timeout(LONG_POLL_TIMEOUT, changed).await;
    let version = *versions.borrow();
    let mut update = shared.model().update_since(query.epoch, query.cursor);
    update["version"] = version.into();
    Json(update)
}

/// Names a test by its position, which is valid only within one epoch.
#[derive(Deserialize)]
struct TestQuery {
    epoch: u64,
    test: usize,
}

/// Returns one test's details. For a running test it also asks for a new inspection, which the
/// page's next request returns.
async fn get_test(
    State(shared): State<Arc<SharedState>>,
    Query(query): Query<TestQuery>,
) -> Result<Json<Value>, StatusCode> {
    // The lock is released before the history is read from disk.
    let (mut details, id, history_path) = {
        let model = shared.model();
        if let Some((worker, _)) = model.find_running(query.test) {
            shared.send(Input::Forward(ToController::Inspect { worker, stacks: false }));
        }
        let id = model.id_at(query.epoch, query.test).ok_or(StatusCode::CONFLICT)?.to_owned();
        (model.details(query.test).ok_or(StatusCode::CONFLICT)?, id, model.history.clone())
    };
    let history = tokio::task::spawn_blocking(move || read_history(history_path, &id)).await;
    details["history"] = history.ok().flatten().unwrap_or_else(|| json!([]));
    Ok(Json(details))
}

/// The test's recorded outcomes and durations, oldest first.
fn read_history(path: Option<PathBuf>, id: &str) -> Option<Value> {
    let path = path.filter(|path| path.exists())?;
    let samples = Store::open(&path).ok()?.test(id.as_bytes()).ok()?;
    Some(samples.iter().rev().map(|sample| json!([sample.outcome, sample.seconds])).collect())
}

async fn post_action(
    State(shared): State<Arc<SharedState>>,
    Json(action): Json<Action>,
) -> StatusCode {
    let Some(input) = action.to_input(&shared.model()) else { return StatusCode::CONFLICT };
    shared.send(input);
    StatusCode::NO_CONTENT
}
