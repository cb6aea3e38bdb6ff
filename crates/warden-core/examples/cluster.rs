//! The real dispatcher with 1,000 simulated workers and a million tests, on a simulated clock.
//!
//! `cargo run --release --example cluster -- MICROSECONDS`, where the argument is the CPU time that
//! the controller needs for each test's reports.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Instant;

use warden_core::collection::{Collection, Test};
use warden_core::costs::Costs;
use warden_core::leasing::Leasing;

const TESTS: usize = 1_000_000;
const NODES: usize = 125;
const WORKERS: usize = 8;
/// Microseconds from a node to the hub, or back, with its batching.
const LATENCY: u64 = 10_000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrives(usize, Vec<usize>),
    Frees(usize),
    Reported(usize, usize, u64),
}

/// Microseconds until the last result is reported, and until the last test has ended.
fn simulate(mean: u64, reporting: u64) -> (u64, u64) {
    let tests = (0..TESTS).map(|test| Test { file: test / 100, ..Test::default() }).collect();
    let suite = Collection { tests, fixture_sets: vec![vec![]], ..Collection::default() };
    let costs = Costs::new(&suite, vec![None; TESTS], &[]);
    let mut leasing = Leasing::new(suite, costs);
    // Evenly from nothing to twice the mean, in an order that looks like none.
    let length = |test: usize| (test as u64 * 7919 % 1001) * mean / 500;
    let mut nodes = vec![(WORKERS, VecDeque::new()); NODES];
    let mut events = BinaryHeap::new();
    let stock = |leasing: &mut Leasing, events: &mut BinaryHeap<_>, node, now| {
        while let Some(lease) = leasing.lease(node) {
            events.push(Reverse((now + LATENCY, Event::Arrives(node, lease.tests))));
        }
    };
    (0..NODES).for_each(|node| leasing.join(node, WORKERS));
    (0..NODES).for_each(|node| stock(&mut leasing, &mut events, node, 0));
    let (mut reported, mut ended) = (0, 0);
    while let Some(Reverse((now, event))) = events.pop() {
        let node = match event {
            Event::Arrives(node, tests) => {
                nodes[node].1.push_back(tests);
                node
            }
            Event::Frees(node) => {
                (nodes[node].0, ended) = (nodes[node].0 + 1, now);
                node
            }
            Event::Reported(node, test, length) => {
                reported = reported.max(now) + reporting;
                leasing.finish(test, length as f64 / 1e6);
                stock(&mut leasing, &mut events, node, now);
                continue;
            }
        };
        let (idle, batches) = &mut nodes[node];
        if *idle > 0
            && let Some(batch) = batches.pop_front()
        {
            *idle -= 1;
            let mut at = now;
            for test in batch {
                at += length(test);
                events.push(Reverse((at + LATENCY, Event::Reported(node, test, length(test)))));
            }
            events.push(Reverse((at, Event::Frees(node))));
        }
    }
    assert!(leasing.is_done());
    (reported, ended)
}

fn main() {
    let reporting = std::env::args().nth(1).and_then(|text| text.parse().ok());
    let reporting = reporting.expect("the argument is a number of microseconds");
    println!("mean test   ideal   tests end   reported   simulator's CPU");
    for mean in [10_000, 50_000, 100_000, 200_000, 500_000, 1_000_000] {
        let began = Instant::now();
        let (reported, ended) = simulate(mean, reporting);
        let ideal = mean * (TESTS / NODES / WORKERS) as u64;
        let [mean, ideal, ended, reported] =
            [mean, ideal, ended, reported].map(|us| us as f64 / 1e6);
        let cpu = began.elapsed().as_secs_f64();
        println!("{mean:7.2} s {ideal:6.0} s {ended:8.1} s {reported:8.1} s {cpu:10.1} s");
    }
}
