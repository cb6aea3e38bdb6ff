//! The executor for one machine. Its thread sleeps until there is an input or a deadline.
//!
//! [`Pool`] is one struct, and each file here adds the methods for one job.

mod closing;
mod deadlines;
mod dispatch;
mod forking;
mod holds;
mod inspection;
mod launch;
mod loss;
mod memory;
mod messages;
mod node;
mod readers;
mod state;
mod termination;
mod timeline;
mod worker;

pub(crate) use state::Pool;
