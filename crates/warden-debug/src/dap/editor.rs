//! The editor's session, which lasts through all the turns.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::framing::Connection;

/// What debugpy can do, without its exception filters: they stop where no test fails.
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
/// The others would attach to something else, or take output away from pytest's capture.
const ATTACH_KEYS: [&str; 7] = [
    "justMyCode",
    "pathMappings",
    "rules",
    "showReturnValue",
    "variablePresentation",
    "django",
    "jinja",
];

pub struct Editor {
    pub connection: u64,
    pub peer: Connection,
    pub initialize: Value,
    /// It is answered once the editor has sent its configuration.
    pub attach: Option<Value>,
    pub is_configured: bool,
    /// The latest request for each file, and for functions.
    pub breakpoints: BTreeMap<String, Value>,
}

impl Editor {
    pub fn greet(connection: u64, mut peer: Connection, request: &Value) -> Self {
        let mut capabilities: Value = CAPABILITIES.iter().map(|&name| (name, true)).collect();
        capabilities["exceptionBreakpointFilters"] = json!([]);
        peer.answer(request, Ok(capabilities));
        let (initialize, breakpoints) = (request["arguments"].clone(), BTreeMap::new());
        Self { connection, peer, initialize, attach: None, is_configured: false, breakpoints }
    }

    pub fn attach_arguments(&self) -> Value {
        let given = self.attach.as_ref().map(|request| &request["arguments"]);
        let kept = |&key: &&'static str| Some((key, given?.get(key)?.clone()));
        ATTACH_KEYS.iter().filter_map(kept).chain([("subProcess", false.into())]).collect()
    }

    /// Without `live`, tests run untraced, and so no breakpoint can be hit.
    pub fn set_breakpoints(&mut self, request: &Value, live: bool) {
        let arguments = &request["arguments"];
        let verdict = |breakpoint: &Value| {
            let mut verdict = json!({"verified": live});
            if let Some(line) = breakpoint.get("line") {
                verdict["line"] = line.clone();
            }
            if !live {
                verdict["message"] = "Breakpoints need --warden-debug-from-start".into();
            }
            verdict
        };
        let verdicts: Value =
            arguments["breakpoints"].as_array().into_iter().flatten().map(verdict).collect();
        self.peer.answer(request, Ok(json!({"breakpoints": verdicts})));
        if live {
            self.breakpoints.insert(arguments["source"]["path"].to_string(), request.clone());
        }
    }

    pub fn say(&mut self, text: &str) {
        self.peer.event("output", &json!({"category": "console", "output": format!("{text}\n")}));
    }

    /// Passes on a response or event of debugpy's, without what is only noise in a test.
    pub fn pass_on(&mut self, mut message: Value) {
        for name in ["/body/text", "/body/exceptionId", "/body/details/typeName"] {
            if let Some(Value::String(text)) = message.pointer_mut(name)
                && let Some((kind, _)) = text.split_once("(note:")
            {
                *text = kind.trim_end().to_owned();
            }
        }
        if let Some(Value::Array(variables)) = message.pointer_mut("/body/variables") {
            variables.retain(|v| !v["name"].as_str().is_some_and(|name| name.starts_with("@py")));
        }
        self.peer.send(message);
    }
}
