//! How much of a busy worker's queue an idle one should take.

use std::collections::{HashSet, VecDeque};

use crate::TestIndex;
use crate::collection::Collection;
use crate::costs::{Bill, Costs};

/// Estimates are rough, so a repeated set-up must win back this part of its cost on top.
const MARGIN: f64 = 0.1;

pub struct Busy<'a> {
    pub queue: &'a VecDeque<TestIndex>,
    /// This many tests at the front cannot move.
    pub kept: usize,
    /// Seconds until the worker reaches its queue.
    pub delay: f64,
    pub fixtures: HashSet<usize>,
}

pub struct Offer {
    /// When the busy worker would finish without help.
    pub finish: f64,
    /// The idle worker takes the queue from here on.
    pub cut: usize,
}

/// The cut that ends both workers soonest, if any beats leaving the queue alone.
pub fn offer(
    suite: &Collection,
    costs: &Costs,
    busy: Busy,
    idle_fixtures: HashSet<usize>,
    idle_delay: f64,
) -> Option<Offer> {
    let mut stays = Bill::new(suite, costs, busy.fixtures);
    let mut before = Vec::with_capacity(busy.queue.len());
    for &test in busy.queue {
        before.push((busy.delay + stays.total(), stays.fixtures));
        stays.add(test);
    }
    let finish = busy.delay + stays.total();

    let mut moves = Bill::new(suite, costs, idle_fixtures);
    let mut best = (finish, None);
    for cut in (busy.kept..busy.queue.len()).rev() {
        moves.add(busy.queue[cut]);
        if cut > 0 && suite.joined(busy.queue[cut - 1], busy.queue[cut]) {
            continue;
        }
        let (rest, rest_fixtures) = before[cut];
        let repeated = (moves.fixtures + rest_fixtures - stays.fixtures).max(0.0);
        let end = rest.max(idle_delay + moves.total()) + repeated * MARGIN;
        if end < best.0 {
            best = (end, Some(cut));
        }
    }
    best.1.map(|cut| Offer { finish, cut })
}
