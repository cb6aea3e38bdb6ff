//! Where a run's time went: how busy its slots were, why not more, and what would help.

mod advice;
mod fixtures;
mod forecast;
mod idle;
mod metrics;
mod observer;
mod recording;
mod supervised;

pub use advice::Advice;
pub use fixtures::FixtureTime;
pub use idle::Span;
pub use metrics::{Metrics, Point, Window};
pub use observer::{Observation, Observer};
pub use recording::Recording;
pub use supervised::{Findings, RunEnd};
