use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::verdict::State;
use super::*;
use crate::messages::CollectorResult;

impl Model {
    fn receive(&mut self, message: ToHost) {
        self.handle_message(self.run, message);
    }

    /// Starts a run of `nodes`, which collects `ids`.
    pub fn begin(&mut self, nodes: &[&str], ids: &[&str]) {
        self.start_run(Selection::of(nodes.iter().map(ToString::to_string)));
        self.receive(ToHost::Collected(Vec::new()));
        self.receive(ToHost::Planned { ids: ids.iter().map(|&id| id.into()).collect(), slots: 1 });
    }

    /// `categories` are separated by commas.
    pub fn report(&mut self, test: TestIndex, categories: &str) {
        let categories = categories.split(',').map(Into::into).collect();
        self.receive(ToHost::Result { test, categories });
    }

    fn report_collector(&mut self, id: &str, category: &str) {
        let (id, category) = (id.into(), category.into());
        self.receive(ToHost::Collected(vec![CollectorResult { id, category, detail: json!("") }]));
    }

    fn says(&self) -> (String, State, i32) {
        let verdict = self.verdict();
        (verdict.to_string(), verdict.state, verdict.exit_code)
    }
}

/// After a whole run in which the tests `a.py::0`, `a.py::1` and so on had these results.
fn after(results: &[&str], exit_code: i32) -> Model {
    let mut model = Model::default();
    let ids: Vec<_> = (0..results.len()).map(|test| format!("a.py::{test}")).collect();
    model.begin(&[], &ids.iter().map(String::as_str).collect::<Vec<_>>());
    results.iter().enumerate().for_each(|(test, categories)| model.report(test, categories));
    model.finish_run(Some(exit_code));
    model
}

fn ids(model: &Model) -> Value {
    model.update_since(0, 0)["ids"].take()
}

#[test]
fn results_are_counted_as_pytest_counts_them() {
    let results = ["passed,error", "xfailed", "xpassed", "subtests passed,failed,passed", "error"];
    let model = after(&results, FAILED);
    let counts = "1 failed, 2 passed, 1 xfailed, 1 xpassed, 2 errors, 1 subtests passed";
    assert_eq!(model.says(), (counts.into(), State::Failed, FAILED));
    assert_eq!(model.states(), "exufe");
}

#[test]
fn a_partial_run_keeps_the_other_failures() {
    let mut model = after(&["passed", "failed"], FAILED);
    model.begin(&["a.py::0"], &["a.py::0"]);
    model.report(0, "passed");
    assert!(!model.has_run_every_test(Some(PASSED)));
    model.finish_run(Some(PASSED));
    assert_eq!(model.says(), ("1 failed, 1 passed".into(), State::Failed, FAILED));
    model.begin(&["a.py::1"], &["a.py::1"]);
    model.report(0, "passed");
    model.finish_run(Some(PASSED));
    assert_eq!(model.says(), ("2 passed".into(), State::Passed, PASSED));
}

#[test]
fn a_stopped_run_and_an_attempt_that_is_repeated_erase_nothing() {
    let mut model = Model::default();
    model.begin(&[], &["a"]);
    model.receive(ToHost::Detail { test: 0, failed: true, detail: json!("first") });
    model.report(0, "failed");
    model.finish_run(Some(FAILED));
    model.begin(&[], &["a"]);
    model.receive(ToHost::Detail { test: 0, failed: true, detail: json!("second") });
    model.report(0, "rerun");
    model.finish_run(None);
    assert_eq!(model.says(), ("1 failed".into(), State::Failed, FAILED));
    assert_eq!(model.details(0).unwrap()["reports"], json!(["first"]));
}

#[test]
fn a_collection_error_stays_until_its_file_is_collected_again() {
    let mut model = after(&["passed"], PASSED);
    model.outdate_everything();
    model.start_run(Selection::default());
    model.report_collector("b.py", "error");
    model.finish_run(Some(INTERRUPTED));
    assert_eq!(model.says(), ("1 error, 1 out of date".into(), State::Error, INTERRUPTED));
    model.begin(&["a.py"], &["a.py::0"]);
    model.report(0, "passed");
    model.finish_run(Some(PASSED));
    assert_eq!(model.says(), ("1 passed, 1 error".into(), State::Error, INTERRUPTED));
    model.begin(&["b.py"], &["b.py::0"]);
    assert_eq!(ids(&model), json!(["b.py::0", "a.py::0"]));
}

#[test]
fn a_collector_that_is_reported_after_the_plan_moves_the_tests() {
    let mut model = Model::default();
    model.start_run(Selection::default());
    model.receive(ToHost::Planned { ids: vec!["a.py::0".into()], slots: 1 });
    model.receive(ToHost::Attempt(Box::default()));
    model.report_collector("b.py", "skipped");
    model.report(0, "passed");
    assert_eq!(ids(&model), json!(["b.py::(collection)", "a.py::0"]));
    assert_eq!((model.states(), model.timeline[0].test), ("sp".into(), 1));
}

#[test]
fn results_are_out_of_date_after_a_save_until_the_whole_suite_has_run() {
    let mut model = after(&["passed", "failed"], FAILED);
    model.outdate_everything();
    assert_eq!(model.says(), ("2 out of date".into(), State::OutOfDate, INTERRUPTED));
    assert_eq!((model.states(), model.failed_ids()), ("PF".into(), vec!["a.py::1".to_owned()]));
    model.begin(&["a.py"], &["a.py::0", "a.py::1"]);
    (0..2).for_each(|test| model.report(test, "passed"));
    model.finish_run(Some(PASSED));
    // The save may have added a test to another file.
    let line = "2 passed, but no run of the whole suite has confirmed that";
    assert_eq!(model.says(), (line.into(), State::OutOfDate, INTERRUPTED));
}

#[test]
fn a_run_that_cannot_start_leaves_no_tick_and_an_empty_suite_no_test() {
    let mut model = after(&["passed"], PASSED);
    model.start_run(Selection::default());
    model.finish_run(Some(4));
    assert_eq!(model.says(), ("1 out of date".into(), State::Error, 4));
    model.start_run(Selection::default());
    model.finish_run(Some(NO_TESTS));
    assert_eq!(model.says(), ("no results".into(), State::NoTests, NO_TESTS));
}

#[test]
fn a_failure_that_no_test_explains_outlasts_a_partial_run() {
    let mut model = after(&["passed"], FAILED);
    model.begin(&["a.py"], &["a.py::0"]);
    model.report(0, "passed");
    model.finish_run(Some(PASSED));
    let line = "1 passed, but a plugin or hook failed the run";
    assert_eq!(model.says(), (line.into(), State::Failed, FAILED));
    assert_eq!(model.summary.problems[0].title, "A plugin or hook failed the run");
    assert!(after(&["failed"], FAILED).summary.problems.is_empty());
}

const REORDERED: Deviation = Deviation { is_reordered: true, is_narrowed: false };
const NARROWED: Deviation = Deviation { is_reordered: false, is_narrowed: true };

/// After a save, and a run that has only the second of three tests, which had the result `before`.
fn after_deviating(before: &str, now: &str, deviation: Deviation, reason: Reason) -> Model {
    let mut model = after(&["passed", before, "passed"], FAILED);
    model.outdate_everything();
    model.start_run(Selection::whole_suite(reason));
    model.receive(ToHost::Planned { ids: vec!["a.py::1".into()], slots: 1 });
    model.receive(ToHost::Attempt(Box::default()));
    model.receive(ToHost::Deviation(deviation));
    model.report(0, now);
    model.finish_run(Some(if now == "passed" { PASSED } else { FAILED }));
    model
}

#[test]
fn a_run_that_deviates_is_confirmed_once_unless_it_is_surely_red() {
    for (before, now, deviation, reason, is_confirmed) in [
        ("failed", "passed", REORDERED, Reason::Save, true),
        ("passed", "failed", REORDERED, Reason::Save, true),
        ("failed", "failed", REORDERED, Reason::Save, false),
        ("failed", "passed", NARROWED, Reason::Request, true),
        ("passed", "failed", NARROWED, Reason::Save, false),
        ("failed", "passed", NARROWED, Reason::Confirmation, false),
    ] {
        let model = after_deviating(before, now, deviation, reason);
        assert_ne!(model.verdict().exit_code, PASSED);
        let case = format!("{before} {now} {deviation:?} {reason:?}");
        assert_eq!(model.unconfirmed_deviation().is_some(), is_confirmed, "{case}");
    }
}

#[test]
fn tests_that_a_narrowed_run_leaves_out_stay_as_out_of_date() {
    let mut model = after_deviating("failed", "passed", NARROWED, Reason::Save);
    assert_eq!((model.states(), model.timeline[0].test), ("PpP".into(), 1));
    model.start_run(Selection::default());
    model.receive(ToHost::Deviation(NARROWED));
    model.receive(ToHost::Planned { ids: vec!["a.py::2".into()], slots: 1 });
    model.report(0, "failed");
    model.finish_run(Some(FAILED));
    assert_eq!(model.states(), "PPf");
}

#[test]
fn a_whole_run_keeps_the_order_adds_new_tests_and_drops_removed_ones() {
    let mut model = Model::default();
    model.begin(&[], &["a", "b", "gone", "c"]);
    model.begin(&[], &["c", "a", "new", "b"]);
    assert_eq!(ids(&model), json!(["a", "new", "b", "c"]));
}

#[test]
fn tests_with_the_same_id_stay_apart() {
    let mut model = Model::default();
    model.begin(&[], &["a", "a"]);
    model.report(1, "failed");
    model.begin(&[], &["a", "a"]);
    assert_eq!(model.states(), "-f");
}

#[test]
fn an_update_holds_only_the_ids_and_attempts_that_the_page_lacks() {
    let mut model = Model::default();
    model.begin(&[], &["a", "b"]);
    for test in 0..2 {
        model.receive(ToHost::Attempt(Box::new(Attempt { test, ..Attempt::default() })));
    }
    let attempts = |epoch, cursor| model.update_since(epoch, cursor)["attempts"].take();
    assert_eq!(attempts(model.suite.epoch, 1), json!([attempts(0, 1)[1]]));
    assert_eq!(attempts(model.suite.epoch, 99), json!([]));
    assert!(model.update_since(model.suite.epoch, 0)["ids"].is_null());
}

#[test]
fn details_of_passed_tests_leave_room_for_failures() {
    let mut model = Model::default();
    model.begin(&[], &["a"]);
    model.detail_bytes = MAX_DETAIL_BYTES / 4;
    model.receive(ToHost::Detail { test: 0, failed: false, detail: json!("output") });
    model.receive(ToHost::Detail { test: 0, failed: true, detail: json!("traceback") });
    model.report(0, "failed");
    assert_eq!(model.details(0).unwrap()["reports"], json!(["traceback"]));
}

#[test]
fn stacks_stay_through_later_inspections_until_the_test_ends() {
    let mut model = Model::default();
    model.begin(&[], &["a"]);
    for inspection in [json!({"at": 1, "stacks": "main"}), json!({"at": 2, "stacks": null})] {
        model.receive(ToHost::Inspection { test: 0, inspection });
    }
    assert_eq!(model.details(0).unwrap()["inspection"], json!({"at": 2, "stacks": "main"}));
    model.receive(ToHost::Attempt(Box::default()));
    assert!(model.details(0).unwrap()["inspection"].is_null());
}

#[test]
fn a_late_plan_does_not_undo_a_cancellation() {
    let mut model = Model::default();
    model.summary.stage = Stage::Stopping;
    model.receive(ToHost::Planned { ids: vec!["a".into()], slots: 1 });
    assert_eq!(model.summary.stage, Stage::Stopping);
}

/// Each of these files has one test, or none, or cannot be collected.
const FILES: [&str; 3] = ["a.py", "b.py", "c.py"];
const CONTENTS: [&str; 5] = ["passed", "passed", "failed", "deleted", "broken"];

/// What pytest would exit with.
fn true_exit_code(contents: &[&str]) -> i32 {
    let codes = [("broken", INTERRUPTED), ("failed", FAILED), ("passed", PASSED)];
    codes.iter().find(|(content, _)| contents.contains(content)).map_or(NO_TESTS, |found| found.1)
}

/// Runs the whole suite or one file, and stops after `limit` tests.
fn simulate_run(model: &mut Model, contents: [&str; 3], only: Option<usize>, limit: usize) {
    model.start_run(Selection::of(only.map(|file| FILES[file].to_owned())));
    let chosen: Vec<_> = (0..3).filter(|&file| only.is_none_or(|only| only == file)).collect();
    let with =
        |wanted: &'static [&str]| chosen.iter().filter(move |&&it| wanted.contains(&contents[it]));
    let broken = with(&["broken"]).map(|&file| CollectorResult {
        id: FILES[file].into(),
        category: "error".into(),
        detail: Value::Null,
    });
    model.receive(ToHost::Collected(broken.collect()));
    let code = true_exit_code(&chosen.iter().map(|&file| contents[file]).collect::<Vec<_>>());
    let tests: Vec<_> = with(&["passed", "failed"]).filter(|_| code <= FAILED).collect();
    if !tests.is_empty() {
        let ids = tests.iter().map(|&&file| format!("{}::test", FILES[file])).collect();
        model.receive(ToHost::Planned { ids, slots: 1 });
    }
    for (index, &&file) in tests.iter().enumerate().take(limit) {
        model.report(index, contents[file]);
    }
    model.finish_run((limit >= tests.len()).then_some(code));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn the_verdict_is_pytests_or_says_that_it_is_not_known(
        steps in prop::collection::vec((0..3_u8, 0..3_usize, 0..5_usize), 1..12),
    ) {
        let (mut model, mut contents) = (Model::default(), ["passed"; 3]);
        for (kind, file, number) in steps {
            if kind == 0 {
                contents[file] = CONTENTS[number];
                model.outdate_everything();
            } else {
                simulate_run(&mut model, contents, (kind == 1).then_some(file), number);
            }
            let (verdict, truth) = (model.verdict(), true_exit_code(&contents));
            if kind == 2 && number >= 3 {
                prop_assert_eq!(verdict.exit_code, truth);
            }
            match verdict.state {
                State::Passed | State::NoTests | State::Error => {
                    prop_assert_eq!(verdict.exit_code, truth);
                }
                State::Failed => prop_assert!(contents.contains(&"failed")),
                State::OutOfDate | State::Incomplete => prop_assert_ne!(verdict.exit_code, PASSED),
            }
        }
    }
}
