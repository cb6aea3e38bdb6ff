//! What the hub knows about one node, and about one worker.

use std::time::Instant;

use warden_core::TestIndex;

use super::wire::Down;
use crate::{Active, Event};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// Its process has not said hello.
    Found,
    Collecting,
    Working,
    Gone,
}

/// Where a node's collection is in another order than the run's.
pub(super) struct Order {
    pub to_node: Vec<usize>,
    pub from_node: Vec<TestIndex>,
}

pub(super) struct Member {
    pub name: String,
    pub standing: Standing,
    pub was_lost: bool,
    pub heard_at: Instant,
    pub told_at: Instant,
    pub frames_heard: u64,
    pub frames_sent: u64,
    pub outgoing: Vec<Down>,
    pub workers: usize,
    pub cores: usize,
    pub first_slot: usize,
    /// Added to its times, it gives the hub's.
    pub clock_offset: f64,
    pub order: Option<Order>,
    /// Its [`Event::Collected`], until the collection has been judged.
    pub summary: Option<Vec<u8>>,
    pub running: Vec<Active>,
}

impl Member {
    pub fn new(name: String) -> Self {
        Self {
            name,
            standing: Standing::Found,
            was_lost: false,
            heard_at: Instant::now(),
            told_at: Instant::now(),
            frames_heard: 0,
            frames_sent: 0,
            outgoing: Vec::new(),
            workers: 0,
            cores: 0,
            first_slot: 0,
            clock_offset: 0.0,
            order: None,
            summary: None,
            running: Vec::new(),
        }
    }

    pub fn is_active(&self) -> bool {
        matches!(self.standing, Standing::Collecting | Standing::Working)
    }

    pub fn position(&self, test: TestIndex) -> usize {
        self.order.as_ref().map_or(test, |order| order.to_node[test])
    }

    pub fn test(&self, position: usize) -> TestIndex {
        self.order.as_ref().map_or(position, |order| order.from_node[position])
    }
}

#[derive(Default)]
pub(super) struct Seat {
    pub node: usize,
    /// The controller has heard of its start, and not of its end.
    pub is_up: bool,
    pub test: Option<TestIndex>,
    /// The worker is lost, and the controller is deciding its test, which ran for this long.
    pub unsettled: Option<f64>,
    /// Its test's reports wait for that test's end, so that a lost node leaves no part of a result.
    pub held_back: Vec<Event>,
}
