//! Passing a run's events to any number of subscribers, and queueing them for the controller.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use warden_process::Waker;
use warden_protocol::event::{Event, Output};

/// With this many bytes of output in the queue, workers wait as they would for a slow terminal.
const MAX_QUEUED_OUTPUT: usize = 4 << 20;

/// Receives every event of a run, in order, on one of the engine's threads. It must be quick.
pub trait Subscriber: Send {
    fn receive(&mut self, events: &[Event]);
}

impl<F: FnMut(&Event) + Send> Subscriber for F {
    fn receive(&mut self, events: &[Event]) {
        events.iter().for_each(self);
    }
}

/// Delivers the engine's events. The engine never waits for the controller to take them.
pub struct EventBus {
    state: Mutex<BusState>,
    /// Notified when the queue has gained its first event, or has been emptied.
    changed: Condvar,
    waker: Option<Waker>,
}

/// The part of an [`EventBus`] that its lock guards.
#[derive(Default)]
struct BusState {
    subscribers: Vec<Box<dyn Subscriber>>,
    /// All events until the run begins, for those who subscribe after the first worker's start.
    backlog: Option<Vec<Event>>,
    queue: Vec<Event>,
    queued_output: usize,
    is_closing: bool,
}

impl EventBus {
    /// A controller waits on the `waker`'s socket. A cluster's node has none.
    pub(crate) fn new(waker: Option<Waker>) -> Self {
        let state = BusState { backlog: Some(Vec::new()), ..BusState::default() };
        Self { state: Mutex::new(state), changed: Condvar::new(), waker }
    }

    fn lock(&self) -> MutexGuard<'_, BusState> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// A subscriber that joins before the run begins gets the earlier events too.
    pub fn subscribe(&self, mut subscriber: impl Subscriber + 'static) {
        let mut state = self.lock();
        subscriber.receive(state.backlog.as_deref().unwrap_or_default());
        state.subscribers.push(Box::new(subscriber));
    }

    pub(crate) fn drop_backlog(&self) {
        self.lock().backlog = None;
    }

    /// Empties `events` into the stream.
    pub(crate) fn publish(&self, events: &mut Vec<Event>) {
        if events.is_empty() {
            return;
        }
        let mut state = self.lock();
        for subscriber in &mut state.subscribers {
            subscriber.receive(events);
        }
        if let Some(backlog) = &mut state.backlog {
            backlog.extend_from_slice(events);
        }
        // The timeline is not for Python, which would be woken in vain.
        if self.waker.is_some() {
            events.retain(|event| !matches!(event, Event::Timeline(_)));
        }
        let is_first = state.queue.is_empty() && !events.is_empty();
        state.queue.append(events);
        drop(state);
        match &self.waker {
            Some(waker) if is_first => waker.wake(),
            None if is_first => self.changed.notify_all(),
            _ => {}
        }
    }

    /// Blocks while too much output is queued.
    pub(crate) fn publish_output(&self, output: Output) {
        let is_full =
            |state: &mut BusState| state.queued_output > MAX_QUEUED_OUTPUT && !state.is_closing;
        if let Ok(mut state) = self.changed.wait_while(self.lock(), is_full) {
            state.queued_output += output.text.0.len();
        }
        self.publish(&mut vec![output.into()]);
    }

    /// Lifts the limit on queued output, so that the last output in the pipes is not lost.
    pub(crate) fn close(&self) {
        self.lock().is_closing = true;
        self.changed.notify_all();
    }

    /// Takes the queued events.
    pub fn take(&self) -> Vec<Event> {
        let mut state = self.lock();
        if std::mem::take(&mut state.queued_output) > 0 {
            self.changed.notify_all();
        }
        std::mem::take(&mut state.queue)
    }

    /// For a reader without a waker: blocks until an event is queued, or the time is up.
    pub fn wait(&self, timeout: Duration) {
        drop(self.changed.wait_timeout_while(self.lock(), timeout, |state| state.queue.is_empty()));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use warden_protocol::event::WorkerReady;

    use super::*;

    fn subscribe(bus: &EventBus) -> mpsc::Receiver<usize> {
        let (send, received) = mpsc::channel();
        bus.subscribe(move |event: &Event| {
            if let Event::WorkerReady(ready) = event {
                send.send(ready.worker).unwrap();
            }
        });
        received
    }

    #[test]
    fn each_subscriber_that_joins_before_the_run_gets_every_event() {
        let bus = EventBus::new(None);
        let publish = |worker| bus.publish(&mut vec![WorkerReady { worker }.into()]);
        let first = subscribe(&bus);
        publish(0);
        let second = subscribe(&bus);
        bus.drop_backlog();
        let late = subscribe(&bus);
        publish(1);
        let seen = [first, second, late].map(|received| received.try_iter().collect::<Vec<_>>());
        assert_eq!(seen, [vec![0, 1], vec![0, 1], vec![1]]);
        assert_eq!(bus.take().len(), 2);
    }
}
