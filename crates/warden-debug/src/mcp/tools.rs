//! The tools that an agent sees. Their doc comments are its manual.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, Implementation, ServerCapabilities, ServerConfig};
use rmcp::schemars::{self, JsonSchema};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::session::{Launcher, Session};

/// Under the minute after which many clients give a call up.
const DEFAULT_WAIT: Duration = Duration::from_secs(45);
const INSTRUCTIONS: &str = "Debugs pytest tests. start, step, resume and wait each answer with a \
    state: stopped (with a snapshot), running (call wait) or finished (with pytest's report). \
    Frames are numbered from 0, the innermost. One run exists at a time.";

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Breakpoint {
    file: String,
    line: u32,
    /// A Python expression. The test stops only if it is true.
    condition: Option<String>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum StopOn {
    #[default]
    Failures,
    /// Every raise, also of an exception that is then caught.
    Raises,
    /// Only at breakpoints.
    Never,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// `FILE` or `FILE::TEST`. A relative path starts at the server's working folder.
    test: String,
    /// More arguments for pytest, such as `--timeout=10`.
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    breakpoints: Vec<Breakpoint>,
    #[serde(default)]
    stop_on: StopOn,
    /// Show, step into and stop in the frames of installed packages too.
    #[serde(default)]
    include_libraries: bool,
    /// How long to wait for a stop. Default: 45.
    wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// How long to wait for a stop. Default: 45.
    wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Expression {
    expression: String,
    /// 0, the default, is the innermost frame of the snapshot.
    #[serde(default)]
    frame: usize,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Direction {
    #[default]
    Over,
    Into,
    Out,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Step {
    #[serde(default)]
    direction: Direction,
}

type Current = Arc<Mutex<Option<Arc<Session>>>>;

struct Server {
    launcher: Arc<dyn Launcher>,
    current: Current,
}

fn patience(seconds: Option<f64>) -> Duration {
    seconds.map_or(DEFAULT_WAIT, |seconds| Duration::from_secs_f64(seconds.clamp(0.0, 1e6)))
}

fn end(current: &Current) {
    let session = current.lock().expect("no holder panics").take();
    session.as_deref().map(Session::abort);
}

async fn blocking(work: impl FnOnce() -> Result<Value, String> + Send + 'static) -> CallToolResult {
    match tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(value) => CallToolResult::structured(value),
        Err(text) => CallToolResult::structured_error(json!({"error": text})),
    }
}

impl Server {
    async fn with(
        &self,
        work: impl FnOnce(&Session) -> Result<Value, String> + Send + 'static,
    ) -> CallToolResult {
        let session = self.current.lock().expect("no holder panics").clone();
        blocking(move || work(session.as_deref().ok_or("No test has been started.")?)).await
    }

    async fn ask(&self, verb: &str, given: Expression) -> CallToolResult {
        let question = json!({"do": verb, "expression": given.expression, "frame": given.frame});
        self.with(move |session| session.ask(&question)).await
    }
}

#[tool_router]
impl Server {
    /// Runs a test file or one test until its first stop, and answers with that stop's snapshot.
    /// An earlier run is aborted.
    #[tool]
    async fn start(&self, Parameters(mut given): Parameters<Start>) -> CallToolResult {
        let (launcher, current) = (Arc::clone(&self.launcher), Arc::clone(&self.current));
        blocking(move || {
            for Breakpoint { file, .. } in &mut given.breakpoints {
                let path = std::path::absolute(&*file).ok().filter(|path| path.is_file());
                *file = path.ok_or(format!("No such file: {file}"))?.display().to_string();
            }
            end(&current);
            let session = Session::start(&*launcher, &given.test, &given.args, json!(given));
            let session = Arc::new(session?);
            *current.lock().expect("no holder panics") = Some(Arc::clone(&session));
            Ok(session.wait(patience(given.wait_seconds)))
        })
        .await
    }

    /// Waits until the run stops or finishes.
    #[tool]
    async fn wait(&self, Parameters(given): Parameters<Wait>) -> CallToolResult {
        self.with(move |session| Ok(session.wait(patience(given.wait_seconds)))).await
    }

    /// Runs a Python expression or statement in a frame of the stopped test.
    #[tool]
    async fn evaluate(&self, Parameters(given): Parameters<Expression>) -> CallToolResult {
        self.ask("evaluate", given).await
    }

    /// Lists a value's items or attributes, each with an expression that reaches it.
    #[tool]
    async fn expand(&self, Parameters(given): Parameters<Expression>) -> CallToolResult {
        self.ask("expand", given).await
    }

    /// Runs to the next line. After a failure the frames have ended, so this is the same as resume.
    #[tool]
    async fn step(&self, Parameters(given): Parameters<Step>) -> CallToolResult {
        let how = ["over", "into", "out"][given.direction as usize];
        self.with(move |session| session.go_on(how).map(|()| session.wait(DEFAULT_WAIT))).await
    }

    /// Runs on until the next stop, or the end.
    #[tool]
    async fn resume(&self, Parameters(given): Parameters<Wait>) -> CallToolResult {
        let limit = patience(given.wait_seconds);
        self.with(move |session| session.go_on("resume").map(|()| session.wait(limit))).await
    }

    /// The last 64 KiB that pytest has printed, and what it has captured of the stopped test.
    #[tool]
    async fn output(&self) -> CallToolResult {
        self.with(|session| Ok(session.output())).await
    }

    /// Ends the run as Ctrl-C does, with its fixtures torn down and no process left.
    #[tool]
    async fn abort(&self) -> CallToolResult {
        self.with(|session| Ok(session.abort())).await
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pytest-warden", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }
}

/// Serves on standard input and output, until the client closes them.
pub fn serve_mcp(launcher: impl Launcher) -> io::Result<()> {
    let current = Current::default();
    let server = Server { launcher: Arc::new(launcher), current: Arc::clone(&current) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ending = runtime.block_on(async {
        let service = server.serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?;
        service.waiting().await.map_err(io::Error::other)
    });
    end(&current);
    runtime.shutdown_timeout(Duration::from_secs(1));
    ending.map(drop)
}
