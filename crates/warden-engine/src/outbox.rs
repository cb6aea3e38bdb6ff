//! Events on their way to the controller. The engine never waits for it to take them.

use std::sync::{Condvar, Mutex, MutexGuard, OnceLock};

use warden_core::concurrency::Recording;
use warden_process::Waker;

use crate::{Event, Stream};

/// With this much output untaken, workers wait as they would for a slow terminal.
const OUTPUT_BACKLOG: usize = 4 << 20;

#[derive(Default)]
struct Queue {
    events: Vec<Event>,
    recording: Recording,
    output: usize,
    closing: bool,
}

type Tap = Box<dyn Fn(&Event) + Send + Sync>;

pub(crate) struct Outbox {
    pub tap: OnceLock<Tap>,
    queue: Mutex<Queue>,
    room: Condvar,
    waker: Option<Waker>,
}

impl Outbox {
    pub fn new(waker: Option<Waker>) -> Self {
        Self { tap: OnceLock::new(), queue: Mutex::default(), room: Condvar::new(), waker }
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().expect("no holder panics")
    }

    pub fn post(&self, events: &mut Vec<Event>) {
        self.tap.get().inspect(|tap| events.iter().for_each(tap));
        let mut queue = self.lock();
        let was_empty = queue.events.is_empty();
        for event in events.drain(..) {
            match event {
                Event::Timeline(entry) => queue.recording.add(entry),
                event => queue.events.push(event),
            }
        }
        let ring = was_empty && !queue.events.is_empty();
        drop(queue);
        if ring {
            self.waker.as_ref().map(Waker::wake);
        }
    }

    pub fn post_output(&self, stream: Stream, text: Vec<u8>) {
        let full = |queue: &mut Queue| queue.output > OUTPUT_BACKLOG && !queue.closing;
        self.room.wait_while(self.lock(), full).expect("no holder panics").output += text.len();
        self.post(&mut vec![Event::Output { stream, text }]);
    }

    /// What is left in the pipes is little, and must not be lost to a slow controller.
    pub fn stop_holding_back(&self) {
        self.lock().closing = true;
        self.room.notify_all();
    }

    pub fn take_recording(&self) -> Recording {
        std::mem::take(&mut self.lock().recording)
    }

    pub fn take(&self) -> Vec<Event> {
        let mut queue = self.lock();
        if std::mem::take(&mut queue.output) > 0 {
            self.room.notify_all();
        }
        std::mem::take(&mut queue.events)
    }
}
