//! The MCP tools and their parameters.
//!
//! The doc comments on tools and on parameter types are sent to the agent as its documentation.
//! Use `//` there for a comment that is meant for developers.

use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, Implementation, ServerCapabilities, ServerConfig};
use rmcp::schemars::{self, JsonSchema};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warden_host::HostedCommand;
use warden_process::Spawner;

use super::error::ToolError;
use super::session::{Launcher, Session};

/// Many MCP clients give up on a call after a minute, so the default wait is shorter.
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

#[derive(Default, Deserialize, Serialize, JsonSchema)]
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Explain {
    /// The id of a test, such as `tests/test_a.py::test_b`.
    test: String,
    /// The record of a run. Default: that of the last run in which the test failed.
    record: Option<String>,
    /// More arguments for pytest.
    #[serde(default)]
    args: Vec<String>,
    /// Default: 45.
    time_limit_seconds: Option<f64>,
}

/// Runs `pytest-warden explain` to its end.
fn explain(launcher: &dyn Launcher, params: Explain) -> Result<Value, ToolError> {
    let limit = wait_timeout(params.time_limit_seconds).as_secs_f64().max(0.1);
    // With a space in front, an id cannot be taken for a flag.
    let test = if params.test.starts_with('-') { format!(" {}", params.test) } else { params.test };
    let mut args = vec!["explain".into(), test, "--json".into(), format!("--time-limit={limit}")];
    args.extend(params.record.map(|record| format!("--record={record}")));
    args.extend(["--".into()].into_iter().chain(params.args));
    let (spawner, (send, output)) = (Spawner::spawn(&launcher.root_keeper())?, mpsc::channel());
    let _running =
        HostedCommand::start(&spawner, &launcher.command(), args, move |it| drop(send.send(it)))?;
    let output = output.recv().unwrap_or_default();
    serde_json::from_str(&output).map_err(|_| ToolError::Worker(output.trim().to_owned()))
}

/// The one run that exists at a time, if any has been started.
type CurrentSession = Arc<Mutex<Option<Arc<Session>>>>;

/// Implements the tools.
struct Server {
    launcher: Arc<dyn Launcher>,
    current: CurrentSession,
}

/// Clamps the agent's `wait_seconds`, because a `Duration` cannot be negative or huge.
fn wait_timeout(seconds: Option<f64>) -> Duration {
    seconds.map_or(DEFAULT_WAIT, |seconds| Duration::from_secs_f64(seconds.clamp(0.0, 1e6)))
}

fn abort_current(current: &CurrentSession) {
    let session = current.lock().expect("no holder panics").take();
    if let Some(session) = session {
        session.abort();
    }
}

fn resolve_breakpoint_file(file: &str) -> Result<String, ToolError> {
    match std::path::absolute(file) {
        Ok(path) if path.is_file() => Ok(path.display().to_string()),
        _ => Err(ToolError::NoSuchFile(file.to_owned())),
    }
}

/// Runs `work` on another thread, so that the server can take other calls, such as `abort`.
async fn run_blocking(
    work: impl FnOnce() -> Result<Value, ToolError> + Send + 'static,
) -> CallToolResult {
    match tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into())) {
        Ok(value) => CallToolResult::structured(value),
        Err(error) => CallToolResult::structured_error(json!({"error": error.to_string()})),
    }
}

impl Server {
    async fn with_session(
        &self,
        work: impl FnOnce(&Session) -> Result<Value, ToolError> + Send + 'static,
    ) -> CallToolResult {
        let session = self.current.lock().expect("no holder panics").clone();
        run_blocking(move || work(session.as_deref().ok_or(ToolError::NotStarted)?)).await
    }

    async fn send_expression(&self, command: &str, params: Expression) -> CallToolResult {
        let request =
            json!({"do": command, "expression": params.expression, "frame": params.frame});
        self.with_session(move |session| session.request(&request)).await
    }
}

#[tool_router]
impl Server {
    /// Runs a test file or one test until its first stop, and answers with that stop's snapshot.
    /// An earlier run is aborted.
    #[tool]
    async fn start(&self, Parameters(mut params): Parameters<Start>) -> CallToolResult {
        let launcher = Arc::clone(&self.launcher);
        let current = Arc::clone(&self.current);
        run_blocking(move || {
            for breakpoint in &mut params.breakpoints {
                breakpoint.file = resolve_breakpoint_file(&breakpoint.file)?;
            }
            abort_current(&current);
            let session = Session::start(&*launcher, &params.test, &params.args, json!(params));
            let session = Arc::new(session?);
            *current.lock().expect("no holder panics") = Some(Arc::clone(&session));
            Ok(session.wait(wait_timeout(params.wait_seconds)))
        })
        .await
    }

    /// Finds out why a test has failed: by itself, after or beside other tests, or at random. Names
    /// those tests, and the state that they leak. It runs tests, so an earlier run is aborted.
    #[tool]
    async fn explain(&self, Parameters(params): Parameters<Explain>) -> CallToolResult {
        let (launcher, current) = (Arc::clone(&self.launcher), Arc::clone(&self.current));
        run_blocking(move || {
            abort_current(&current);
            explain(&*launcher, params)
        })
        .await
    }

    /// Waits until the run stops or finishes.
    #[tool]
    async fn wait(&self, Parameters(params): Parameters<Wait>) -> CallToolResult {
        self.with_session(move |session| Ok(session.wait(wait_timeout(params.wait_seconds)))).await
    }

    /// Runs a Python expression or statement in a frame of the stopped test.
    #[tool]
    async fn evaluate(&self, Parameters(params): Parameters<Expression>) -> CallToolResult {
        self.send_expression("evaluate", params).await
    }

    /// Lists a value's items or attributes, each with an expression that reaches it.
    #[tool]
    async fn expand(&self, Parameters(params): Parameters<Expression>) -> CallToolResult {
        self.send_expression("expand", params).await
    }

    /// Runs to the next line. After a failure the frames have ended, so this is the same as resume.
    #[tool]
    async fn step(&self, Parameters(params): Parameters<Step>) -> CallToolResult {
        self.with_session(move |session| {
            session.resume(params.direction)?;
            Ok(session.wait(DEFAULT_WAIT))
        })
        .await
    }

    /// Runs on until the next stop, or the end.
    #[tool]
    async fn resume(&self, Parameters(params): Parameters<Wait>) -> CallToolResult {
        self.with_session(move |session| {
            session.resume("resume")?;
            Ok(session.wait(wait_timeout(params.wait_seconds)))
        })
        .await
    }

    /// The last 64 KiB that pytest has printed, and what it has captured of the stopped test.
    #[tool]
    async fn output(&self) -> CallToolResult {
        self.with_session(|session| Ok(session.output())).await
    }

    /// Ends the run as Ctrl-C does, with its fixtures torn down and no process left.
    #[tool]
    async fn abort(&self) -> CallToolResult {
        self.with_session(|session| Ok(session.abort())).await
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
    let current = CurrentSession::default();
    let server = Server { launcher: Arc::new(launcher), current: Arc::clone(&current) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let service = server.serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?;
        service.waiting().await.map_err(io::Error::other)
    });
    abort_current(&current);
    runtime.shutdown_timeout(Duration::from_secs(1));
    result.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_wait_gives_a_valid_timeout() {
        assert_eq!(wait_timeout(Some(1.5)), Duration::from_millis(1500));
        assert_eq!(wait_timeout(Some(-1.0)), Duration::ZERO);
        assert_eq!(wait_timeout(Some(1e300)), Duration::from_secs(1_000_000));
    }

    #[test]
    fn a_breakpoint_must_be_in_a_file_that_exists() {
        assert!(
            std::path::Path::new(&resolve_breakpoint_file("Cargo.toml").unwrap()).is_absolute()
        );
        assert_eq!(resolve_breakpoint_file("src").unwrap_err().to_string(), "No such file: src");
    }
}
