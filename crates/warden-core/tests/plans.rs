//! Single decisions of the plan and the schedule, each on a small suite.

use warden_core::costs::Costs;
use warden_core::plan::{Strategy, plan};
use warden_core::schedule::{Answer, Schedule};
use warden_protocol::collection::{Collection, Fixture, Order, Test};

/// One file for each slice of durations. With `set_up`, each has a module fixture of that cost.
fn suite(files: &[&[f64]], set_up: Option<f64>) -> (Collection, Costs) {
    let mut suite = Collection { definitions: vec!["db@".into()], ..Collection::default() };
    for (file, tests) in files.iter().enumerate() {
        suite.fixtures.push(Fixture { definition: 0, session_scoped: false });
        suite.fixture_sets.push(set_up.map(|_| file).into_iter().collect());
        suite.tests.extend(tests.iter().map(|_| Test {
            file,
            fixture_set: file,
            ..Test::default()
        }));
    }
    let costs = Costs::new(&suite, files.concat().into_iter().map(Some).collect(), &[set_up]);
    (suite, costs)
}

fn no_history(suite: &Collection) -> Costs {
    Costs::new(suite, vec![None; suite.tests.len()], &[None])
}

/// Asks for the slot's next test and starts it.
fn begin(schedule: &mut Schedule, slot: usize, now: f64) -> Answer {
    let answer = schedule.next(slot, now);
    schedule.start(slot, now);
    answer
}

#[test]
fn without_history_whole_files_are_assigned_from_the_front() {
    let (suite, _) = suite(&[&[0.0; 3], &[0.0; 1], &[0.0; 2], &[0.0; 2]], None);
    let plan = plan(&suite, &no_history(&suite), 2, Strategy::LongestFirst);
    assert_eq!(plan.queues, [vec![0, 1, 2], vec![3]]);
    assert_eq!(plan.shared, [[4, 5], [6, 7]]);
}

#[test]
fn a_worker_without_a_file_gets_a_test_from_the_front_of_one() {
    let (suite, _) = suite(&[&[0.0; 7]], None);
    let queues = plan(&suite, &no_history(&suite), 3, Strategy::LongestFirst).queues;
    assert_eq!(queues, [vec![0, 3, 4, 5, 6], vec![1], vec![2]]);
}

#[test]
fn long_tests_go_to_different_workers_and_keep_their_place_in_the_file() {
    let (suite, costs) = suite(&[&[0.001, 0.001, 2.0, 3.0]], None);
    assert_eq!(plan(&suite, &costs, 2, Strategy::LongestFirst).queues, [vec![3], vec![0, 1, 2]]);
}

#[test]
fn a_quick_file_stays_whole_beside_an_idle_worker() {
    let (suite, costs) = suite(&[&[0.01; 4]], None);
    let mut schedule = Schedule::new(suite, costs, 2, Strategy::LongestFirst);
    assert_eq!(begin(&mut schedule, 0, 0.0), Answer::Run(0));
    assert_eq!(schedule.next(1, 0.0), Answer::Wait);
    assert_eq!(schedule.next(1, 1.0), Answer::Run(1), "the first test hangs");
}

#[test]
fn a_long_file_decides_who_runs_it_but_not_when() {
    let (suite, costs) = suite(&[&[0.001], &[3.0], &[2.0]], None);
    let mut schedule = Schedule::new(suite, costs, 2, Strategy::LongestFirst);
    assert_eq!([schedule.next(0, 0.0), schedule.next(1, 0.0)], [Answer::Run(1), Answer::Run(0)]);
}

#[test]
fn a_file_that_holds_up_the_run_gets_a_new_worker_in_place_of_one_that_has_passed_it() {
    let (suite, _) = suite(&[&[0.0; 3], &[0.0]], None);
    let costs = no_history(&suite);
    let mut schedule = Schedule::new(suite, costs, 2, Strategy::LongestFirst);
    assert_eq!(begin(&mut schedule, 0, 0.0), Answer::Run(0));
    assert_eq!(begin(&mut schedule, 1, 0.0), Answer::Run(3));
    schedule.finish(1, 0.01);
    assert_eq!(schedule.next(1, 0.2), Answer::Wait);
    assert_eq!((schedule.next(1, 2.0), schedule.is_retiring(1)), (Answer::Finish, true));
    schedule.worker_lost(1, false);
    assert_eq!(schedule.next(1, 2.0), Answer::Run(1));
}

#[test]
fn a_thief_takes_a_whole_class_rather_than_part_of_the_victims() {
    let (mut suite, _) = suite(&[&[0.0; 2], &[0.0; 3], &[0.0; 3], &[0.0]], Some(0.0));
    // The first three become classes of one file.
    suite.tests.iter_mut().for_each(|test| test.file /= 3);
    let mut schedule = Schedule::new(suite.clone(), no_history(&suite), 2, Strategy::LongestFirst);
    assert_eq!(begin(&mut schedule, 0, 0.0), Answer::Run(0));
    assert_eq!(begin(&mut schedule, 1, 0.0), Answer::Run(8));
    schedule.finish(1, 1.0);
    schedule.worker_lost(1, false);
    assert_eq!(schedule.next(1, 1.0), Answer::Run(2));
    assert_eq!(leases(&mut schedule, 1), [3, 4]);
}

#[test]
fn a_node_runs_the_batches_of_an_ordered_suite_by_position_and_keeps_them() {
    let (mut suite, costs) = suite(&[&[1.0], &[1.0]], None);
    suite.order = Order::WithinWorker;
    let mut schedule = Schedule::for_node(suite, costs, 1);
    schedule.add_batch(vec![0], false);
    schedule.add_batch(vec![1], true);
    assert!(schedule.give_back(0.0).is_empty());
    assert_eq!(schedule.next(0, 0.0), Answer::Run(0));
}

#[test]
fn a_node_gives_back_the_end_of_a_long_queue() {
    let (suite, costs) = suite(&[&[1.0; 4]], None);
    let mut schedule = Schedule::for_node(suite, costs, 1);
    schedule.add_batch(vec![0, 1, 2, 3], false);
    begin(&mut schedule, 0, 0.0);
    assert_eq!(schedule.give_back(0.1), [2, 3]);
}

#[test]
fn files_with_a_costly_fixture_stay_whole() {
    let (suite, costs) = suite(&[&[0.1, 0.3], &[0.2, 0.2, 0.1]], Some(1.0));
    assert_eq!(plan(&suite, &costs, 2, Strategy::LongestFirst).queues, [vec![2, 3, 4], vec![0, 1]]);
}

#[test]
fn a_requested_order_is_handed_out_front_to_back() {
    let (mut suite, costs) = suite(&[&[0.1, 0.1, 0.1, 9.0]], None);
    suite.order = Order::Requested;
    suite.tests[0].placed = true;
    suite.tests[1].placed = true;
    let plan = plan(&suite, &costs, 2, Strategy::LongestFirst);
    assert_eq!(plan.queues, [vec![0], vec![1]]);
    assert_eq!(plan.shared, [vec![2, 3]]);
}

#[test]
fn a_module_is_split_only_once_that_beats_setting_it_up_again() {
    let (suite, costs) = suite(&[&[0.1, 0.1, 0.1], &[0.1]], Some(1.0));
    let mut schedule = Schedule::new(suite, costs, 2, Strategy::LongestFirst);
    assert_eq!(schedule.next(0, 0.0), Answer::Run(0));
    schedule.start(0, 0.0);
    assert_eq!(schedule.next(1, 0.0), Answer::Run(3));
    schedule.start(1, 0.0);
    schedule.finish(1, 0.1);
    assert_eq!(schedule.next(1, 0.1), Answer::Wait);
    assert_eq!(schedule.next(1, 5.0), Answer::Finish, "the first test has overrun by far");
    schedule.worker_lost(1, false);
    assert_eq!(schedule.next(1, 5.0), Answer::Run(1));
}

#[test]
fn a_worker_that_asks_ahead_takes_nothing_that_it_would_reach_later_than_the_victim() {
    let (suite, costs) = suite(&[&[5.0], &[0.1, 0.1, 0.1]], Some(0.001));
    let mut schedule = Schedule::new(suite, costs, 2, Strategy::LongestFirst);
    for slot in 0..2 {
        schedule.next(slot, 0.0);
        schedule.start(slot, 0.0);
    }
    assert_eq!(schedule.next_ahead(0, 0.0), Answer::Finish);
}

#[test]
fn a_dismissed_slot_wants_a_worker_for_a_test_that_was_lost() {
    for running in [false, true] {
        let (suite, costs) = suite(&[&[0.1]], None);
        let mut schedule = Schedule::new(suite, costs, 1, Strategy::LongestFirst);
        assert_eq!(schedule.next(0, 0.0), Answer::Run(0));
        assert_eq!(schedule.next_ahead(0, 0.0), Answer::Finish);
        schedule.worker_lost(0, running);
        if running {
            schedule.resolve_lost_test(0, true);
        }
        assert!(schedule.wants_worker(0));
        assert_eq!(schedule.next(0, 1.0), Answer::Run(0));
    }
}

/// Two workers, and two files of 100 quick tests of which those at `locked` share a lock.
fn schedule_with_lock(locked: &[usize]) -> Schedule {
    let (mut suite, costs) = suite(&[&[0.0009; 100], &[0.0009; 100]], None);
    for &test in locked {
        suite.tests[test].locks = vec![0];
    }
    Schedule::new(suite, costs, 2, Strategy::Chunks(Some(100 - locked.len() / 2)))
}

fn leases(schedule: &mut Schedule, slot: usize) -> Vec<usize> {
    std::iter::from_fn(|| schedule.lease(slot)).collect()
}

#[test]
fn a_lease_goes_up_to_the_position_of_a_locked_test() {
    let mut schedule = schedule_with_lock(&[4, 150]);
    assert_eq!(begin(&mut schedule, 0, 0.0), Answer::Run(0));
    assert_eq!(leases(&mut schedule, 0), [1, 2, 3]);
}

#[test]
fn a_worker_is_leased_a_little_while_another_holds_the_lock() {
    let mut schedule = schedule_with_lock(&[0, 1]);
    assert_eq!(begin(&mut schedule, 0, 0.0), Answer::Run(0));
    assert!(leases(&mut schedule, 0).is_empty(), "the holder goes on to the next locked test");
    assert_eq!(begin(&mut schedule, 1, 0.0), Answer::Run(101));
    assert_eq!(leases(&mut schedule, 1).len(), 22, "20 ms of tests");
}

#[test]
fn a_worker_gets_the_next_test_of_its_lock_before_its_teardown_ends() {
    let mut schedule = schedule_with_lock(&[0, 1]);
    assert_eq!(begin(&mut schedule, 0, 0.0), Answer::Run(0));
    assert_eq!(schedule.next_ahead(0, 0.0), Answer::Run(1));
}

#[test]
fn a_lost_test_keeps_its_lock_until_it_is_settled() {
    let mut schedule = schedule_with_lock(&[0, 1]);
    assert_eq!(begin(&mut schedule, 0, 0.0), Answer::Run(0));
    schedule.worker_lost(0, true);
    assert_eq!(schedule.close(0).len(), 99);
    assert_eq!(begin(&mut schedule, 1, 0.0), Answer::Run(101));
    schedule.finish(1, 0.001);
    schedule.resolve_lost_test(0, false);
    assert_eq!(begin(&mut schedule, 1, 0.0), Answer::Run(1));
}

#[test]
fn closing_a_slot_frees_the_lock_of_a_test_that_it_never_started() {
    let mut schedule = schedule_with_lock(&[0, 1]);
    assert_eq!(schedule.next(0, 0.0), Answer::Run(0));
    schedule.worker_lost(0, false);
    assert!(schedule.close(0).contains(&0));
    assert_eq!(schedule.next(1, 0.0), Answer::Run(1));
}

#[test]
fn chunks_are_handed_out_from_one_queue() {
    let (suite, costs) = suite(&[&[0.1; 7]], None);
    let plan = plan(&suite, &costs, 2, Strategy::Chunks(Some(2)));
    assert_eq!(plan.queues, [[0, 1], [2, 3]]);
    assert_eq!(plan.shared, [vec![4, 5], vec![6]]);
}

#[test]
fn the_tests_behind_a_slow_one_are_stolen_from_a_chunk_too() {
    let (suite, _) = suite(&[&[0.0; 20]], None);
    let costs = no_history(&suite);
    let mut schedule = Schedule::new(suite, costs, 2, Strategy::Chunks(Some(50)));
    assert_eq!(begin(&mut schedule, 0, 0.0), Answer::Run(0));
    for test in 1..20 {
        assert_eq!(begin(&mut schedule, 1, 1.0), Answer::Run(test));
        schedule.finish(1, 0.0);
    }
}

#[test]
fn quick_files_stay_whole_with_and_without_history() {
    let (suite, costs) = suite(&[&[0.001; 3][..]; 5], None);
    for costs in [no_history(&suite), costs] {
        let mut schedule = Schedule::new(suite.clone(), costs, 2, Strategy::LongestFirst);
        let mut slot_of_test = [None; 15];
        for turn in 0..40 {
            let slot = turn % 2;
            if let Answer::Run(test) = begin(&mut schedule, slot, turn as f64 * 0.001) {
                schedule.finish(slot, 0.001);
                slot_of_test[test] = Some(slot);
            }
        }
        for file in slot_of_test.chunks(3) {
            assert!(file.iter().all(|slot| slot.is_some() && *slot == file[0]), "{slot_of_test:?}");
        }
    }
}
