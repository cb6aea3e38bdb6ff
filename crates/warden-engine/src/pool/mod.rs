//! The pool's thread: it sleeps until there is an input or a deadline, and never blocks otherwise.

mod closing;
mod deadlines;
mod dispatch;
mod feeding;
mod forking;
mod holds;
mod journal;
mod launch;
mod messages;
mod state;
mod supervise;
mod viewing;
mod worker;

pub(crate) use state::{Input, Pool};
