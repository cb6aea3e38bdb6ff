//! The concurrency report's figures: cases worked on paper, and what must hold for any run.

mod advice;
mod agreement;
mod causes;
mod harness;
mod metrics;
