//! The editor's breakpoints, which outlast the sessions with single workers.
//!
//! Each debugpy numbers breakpoints anew, so the editor knows them by ids that the relay gives out.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};

pub const NO_WORKER: &str = "Waiting for a worker";
pub const NOT_TRACED: &str = "Breakpoints need --warden-debug-from-start";

/// One `setBreakpoints` or `setFunctionBreakpoints` request.
#[derive(Clone)]
pub struct BreakpointSet {
    pub request: Value,
    /// The editor's id for each breakpoint of the request, in order.
    pub ids: Range<u64>,
}

impl BreakpointSet {
    /// Each breakpoint's status where no debugpy has accepted the request.
    pub fn unverified(&self, reason: &str) -> Vec<Value> {
        let asked = self.request["arguments"]["breakpoints"].as_array().into_iter().flatten();
        let status = |(id, breakpoint): (u64, &Value)| {
            let mut status = json!({"id": id, "verified": false, "message": reason});
            if let Some(line) = breakpoint.get("line") {
                status["line"] = line.clone();
            }
            status
        };
        self.ids.clone().zip(asked).map(status).collect()
    }
}

/// The latest set for each file, and the latest set of function breakpoints.
#[derive(Default)]
pub struct Breakpoints {
    sets: BTreeMap<String, BreakpointSet>,
    last_id: u64,
}

impl Breakpoints {
    pub fn replace(&mut self, request: Value) -> BreakpointSet {
        let arguments = &request["arguments"];
        let first = self.last_id + 1;
        self.last_id += arguments["breakpoints"].as_array().map_or(0, Vec::len) as u64;
        let file = arguments["source"]["path"].to_string();
        let set = BreakpointSet { request, ids: first..self.last_id + 1 };
        self.sets.insert(file, set.clone());
        set
    }

    pub fn sets(&self) -> impl Iterator<Item = &BreakpointSet> {
        self.sets.values()
    }
}
