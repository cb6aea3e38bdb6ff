//! Each event as a tuple: its name, then its fields.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use pyo3::{IntoPyObject, intern};
use warden_engine::{Event, Loss, Stream};

pub fn to_python(py: Python<'_>, event: Event) -> PyResult<Bound<'_, PyTuple>> {
    macro_rules! named {
        ($name:literal $(, $field:expr)*) => { (intern!(py, $name), $($field,)*).into_pyobject(py) };
    }
    let bytes = |bytes: Vec<u8>| PyBytes::new(py, &bytes);
    match event {
        Event::Timeline(_) => unreachable!("the outbox keeps entries for the recording"),
        Event::Unnumbered | Event::GaveBack { .. } => unreachable!("only a hub gets these"),
        Event::Node { text, is_warning, is_fault } => named!("node", text, is_warning, is_fault),
        Event::Withdrawn { worker } => named!("withdrawn", worker),
        Event::Wanted { worker, name } => named!("wanted", worker, name),
        Event::Collecting { items } => named!("collecting", items),
        Event::ForkDeclined { obstacle, cost } => {
            named!(
                "fork_declined",
                obstacle.text,
                obstacle.in_project,
                cost.map(|c| c.as_secs_f64())
            )
        }
        Event::Collected { payload } => named!("collected", bytes(payload)),
        Event::Planned { workers, quarantined } => named!("planned", workers, quarantined),
        Event::Ready { worker } => named!("ready", worker),
        Event::Started { worker, test, payload } => named!("started", worker, test, bytes(payload)),
        Event::Note { worker, payload } => named!("note", worker, bytes(payload)),
        Event::Finished { worker, .. } => named!("finished", worker),
        Event::Output { stream, text } => {
            named!("output", matches!(stream, Stream::Stderr), bytes(text))
        }
        Event::Slow { worker, seconds } => named!("slow", worker, seconds),
        Event::Condemned { worker } => named!("condemned", worker),
        Event::Excused { worker } => named!("excused", worker),
        Event::FixtureGivenUp { worker, set_up } => named!("fixture_given_up", worker, set_up),
        Event::Lost(Loss {
            worker,
            test,
            phase,
            cause,
            killed,
            seconds,
            left,
            replaced,
            torn_down,
        }) => {
            let killed: Vec<_> = killed.into_iter().map(|p| (p.pid, p.command)).collect();
            let (kind, detail) = cause.describe();
            named!(
                "lost",
                worker,
                test,
                phase.name(),
                kind,
                detail,
                killed,
                seconds,
                left,
                replaced,
                torn_down
            )
        }
        Event::Left { worker } => named!("left", worker),
        Event::Abandoned { worker, tests } => named!("abandoned", worker, tests),
        Event::Estimate { seconds_left } => named!("estimate", seconds_left),
        Event::Dumped => named!("dumped"),
        Event::Inspected { worker, processes, stacks } => {
            let row = |p: warden_process::ProcessUsage| {
                (p.pid, p.parent, p.command, p.cpu_seconds, p.resident_bytes)
            };
            named!("inspected", worker, processes.into_iter().map(row).collect::<Vec<_>>(), stacks)
        }
        Event::Lend { worker } => named!("lend", worker),
        Event::Returned => named!("returned"),
        Event::Aborted { reason } => named!("aborted", reason),
        Event::SessionTimeout => named!("session_timeout"),
        Event::Warning { text } => named!("warning", text),
        Event::Ended { leaks, unrun } => {
            let leak =
                |leak: warden_engine::Leak| (leak.process.pid, leak.process.command, leak.test);
            named!("ended", leaks.into_iter().map(leak).collect::<Vec<_>>(), unrun)
        }
        Event::Failed { text } => named!("failed", text),
    }
}
