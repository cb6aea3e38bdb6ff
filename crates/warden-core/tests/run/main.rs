//! Drives the run's state machine as its two executors do, with timeouts, crashes, reruns, groups,
//! locks and lost nodes in a random order.

mod cluster;
mod examples;
mod harness;
mod local;
