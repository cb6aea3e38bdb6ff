//! What a live view asks of a run, beyond its events.

use std::sync::mpsc::Sender;

use serde::{Deserialize, Serialize};
use warden_core::{Slot, TestIndex};

#[derive(Debug)]
pub enum ViewCommand {
    Status(Sender<Status>),
    /// Makes the worker write its stacks, which its next inspection then includes.
    Dump {
        worker: usize,
    },
    /// Answered by [`crate::Event::Inspected`].
    Inspect {
        worker: usize,
    },
    /// Ends the test as a timeout would, if that worker is still running it.
    Kill {
        worker: usize,
        test: TestIndex,
    },
}

/// Times are as in [`warden_protocol::timeline`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub now: f64,
    pub seconds_left: f64,
    pub running: Vec<Active>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Active {
    pub slot: Slot,
    pub worker: usize,
    pub test: TestIndex,
    pub start: f64,
    pub phase: String,
    /// Seconds until its deadline, and how many it had in all.
    pub deadline: Option<(f64, f64)>,
    pub is_held: bool,
}
