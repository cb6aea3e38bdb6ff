//! Analyses where a run's time went: how busy the slots were, why they idled, and what would help.
//!
//! A [`Recording`] holds the attempts of one run. The engine fills it, or an [`Observer`] does when
//! there is no engine. [`Metrics`] are computed for every run. [`Findings`] add idle causes,
//! predictions and advice, for which the engine's data is needed.

mod advice;
mod blocking;
mod bound;
mod findings;
mod fixtures;
mod forecast;
mod idle;
mod metrics;
mod observer;
mod prediction;
mod recording;
mod shortages;
mod text;
mod units;

pub use advice::Advice;
pub use findings::{Findings, RunEnd};
pub use fixtures::FixtureTime;
pub use idle::IdleSpan;
pub use metrics::{LossTotal, Metrics, Point, UnderfillWindow};
pub use observer::{Observation, Observer, TEARDOWN};
pub use prediction::Prediction;
pub use recording::Recording;
pub use shortages::ResourceWait;
pub use text::plural;
