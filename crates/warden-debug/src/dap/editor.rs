//! The relay's session with the editor, which outlasts the sessions with single workers.

use serde_json::{Value, json};

use super::breakpoints::Breakpoints;
use super::framing::Connection;
use super::relay::ConnectionId;

/// debugpy's capabilities. Its exception filters are left out, because they would stop at
/// exceptions that fail no test.
const CAPABILITIES: [&str; 16] = [
    "supportsClipboardContext",
    "supportsCompletionsRequest",
    "supportsConditionalBreakpoints",
    "supportsConfigurationDoneRequest",
    "supportsDelayedStackTraceLoading",
    "supportsEvaluateForHovers",
    "supportsExceptionInfoRequest",
    "supportsFunctionBreakpoints",
    "supportsGotoTargetsRequest",
    "supportsHitConditionalBreakpoints",
    "supportsLogPoints",
    "supportsSetExpression",
    "supportsSetVariable",
    "supportsStepInTargetsRequest",
    "supportsTerminateRequest",
    "supportTerminateDebuggee",
];
/// The arguments of `attach` that are forwarded to debugpy. Other arguments would attach to a
/// different process, or take output away from pytest's capture.
const ATTACH_KEYS: [&str; 7] = [
    "justMyCode",
    "pathMappings",
    "rules",
    "showReturnValue",
    "variablePresentation",
    "django",
    "jinja",
];

/// The attached editor, and the configuration that is replayed to each worker's debugpy.
pub struct Editor {
    pub id: ConnectionId,
    pub connection: Connection,
    pub initialize_arguments: Value,
    /// Kept because DAP answers `attach` only after the editor has sent its configuration.
    pub attach_request: Option<Value>,
    pub is_configured: bool,
    pub breakpoints: Breakpoints,
}

impl Editor {
    /// Starts the session by answering the editor's `initialize` request.
    pub fn initialize(id: ConnectionId, mut connection: Connection, request: &Value) -> Self {
        let mut capabilities: Value = CAPABILITIES.iter().map(|&name| (name, true)).collect();
        capabilities["exceptionBreakpointFilters"] = json!([]);
        connection.respond(request, Ok(capabilities));
        Self {
            id,
            connection,
            initialize_arguments: request["arguments"].clone(),
            attach_request: None,
            is_configured: false,
            breakpoints: Breakpoints::default(),
        }
    }

    /// The arguments with which the relay attaches to a worker's debugpy.
    pub fn attach_arguments(&self) -> Value {
        let mut arguments = json!({});
        if let Some(request) = &self.attach_request {
            for key in ATTACH_KEYS {
                if let Some(value) = request["arguments"].get(key) {
                    arguments[key] = value.clone();
                }
            }
        }
        arguments["subProcess"] = false.into();
        arguments
    }

    /// Answers `configurationDone` and, the first time, the pending `attach` request.
    pub fn finish_configuration(&mut self, request: &Value) {
        self.connection.respond(request, Ok(json!({})));
        if !self.is_configured
            && let Some(attach) = &self.attach_request
        {
            self.connection.respond(attach, Ok(json!({})));
        }
        self.is_configured = true;
    }

    pub fn answer_breakpoints(&mut self, request: &Value, statuses: &[Value]) {
        self.connection.respond(request, Ok(json!({"breakpoints": statuses})));
    }

    /// Corrects what the editor was told about a breakpoint.
    pub fn update_breakpoint(&mut self, status: &Value) {
        self.connection.event("breakpoint", &json!({"reason": "changed", "breakpoint": status}));
    }

    /// Prints a line in the editor's debug console.
    pub fn print(&mut self, text: &str) {
        let body = json!({"category": "console", "output": format!("{text}\n")});
        self.connection.event("output", &body);
    }

    /// Forwards a response or event from debugpy, without the parts that are noise in a test.
    pub fn forward(&mut self, mut message: Value) {
        // debugpy appends a note about its own handling to the name of an exception.
        for name in ["/body/text", "/body/exceptionId", "/body/details/typeName"] {
            if let Some(Value::String(text)) = message.pointer_mut(name)
                && let Some((kind, _)) = text.split_once("(note:")
            {
                *text = kind.trim_end().to_owned();
            }
        }
        // pytest's assertion rewriting adds variables such as `@py_assert1`.
        if let Some(Value::Array(variables)) = message.pointer_mut("/body/variables") {
            variables.retain(|v| !v["name"].as_str().is_some_and(|name| name.starts_with("@py")));
        }
        self.connection.send(message);
    }
}
