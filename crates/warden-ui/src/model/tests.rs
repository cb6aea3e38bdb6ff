use super::*;

fn start(model: &mut DashboardModel, is_whole_suite: bool, ids: &[&str]) {
    model.start_run(is_whole_suite);
    let ids = ids.iter().map(|&id| id.into()).collect();
    model.handle_message(ToHost::Planned { ids, slots: 1 });
}

fn planned(ids: &[&str]) -> DashboardModel {
    let mut model = DashboardModel::default();
    start(&mut model, true, ids);
    model
}

fn finish_test(model: &mut DashboardModel, test: TestIndex, outcome: &str) {
    let cut = Some(Interruption { outcome: outcome.into(), reason: String::new() });
    model.handle_message(ToHost::Attempt(Box::new(Attempt { test, cut, ..Attempt::default() })));
}

/// What a newly opened page is told about the suite.
fn suite(model: &DashboardModel) -> Value {
    model.update_since(0, 0)["suite"].take()
}

#[test]
fn a_partial_run_keeps_the_other_tests_results() {
    let mut model = planned(&["a", "b", "c"]);
    for (test, outcome) in ["passed", "failed", "skipped"].into_iter().enumerate() {
        finish_test(&mut model, test, outcome);
    }
    start(&mut model, false, &["b"]);
    assert_eq!(suite(&model), json!({"ids": ["a", "b", "c"], "letters": "p-s"}));
    finish_test(&mut model, 0, "passed");
    assert_eq!(model.update_since(model.epoch, 0)["attempts"][0][0], 1);
}

#[test]
fn a_whole_run_keeps_the_order_adds_new_tests_and_drops_removed_ones() {
    let mut model = planned(&["a", "b", "gone", "c"]);
    start(&mut model, true, &["c", "a", "new", "b"]);
    assert_eq!(suite(&model)["ids"], json!(["a", "new", "b", "c"]));
}

#[test]
fn tests_with_the_same_id_stay_apart() {
    let mut model = planned(&["a", "a"]);
    finish_test(&mut model, 1, "failed");
    start(&mut model, true, &["a", "a"]);
    assert_eq!(model.tests.iter().map(|test| test.has_failed).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_failure_is_remembered_until_the_test_has_another_result() {
    let mut model = planned(&["a", "b"]);
    model.handle_message(ToHost::Abandoned(vec![1]));
    start(&mut model, true, &["a", "b"]);
    finish_test(&mut model, 1, "rerun");
    assert_eq!(model.failed_ids(), ["b"]);
    finish_test(&mut model, 1, "passed");
    assert!(model.failed_ids().is_empty());
}

#[test]
fn an_update_holds_only_what_the_page_lacks() {
    let mut model = planned(&["a", "b"]);
    finish_test(&mut model, 0, "passed");
    finish_test(&mut model, 1, "passed");
    let attempts = |epoch, cursor| model.update_since(epoch, cursor)["attempts"].take();
    assert_eq!(attempts(model.epoch, 1), json!([attempts(0, 1)[1]]));
    assert_eq!(attempts(model.epoch, 99), json!([]));
    assert!(model.update_since(model.epoch, 0)["suite"].is_null());
}

#[test]
fn details_of_passed_tests_leave_room_for_failures() {
    let mut model = planned(&["a"]);
    model.detail_bytes = MAX_DETAIL_BYTES / 4;
    model.handle_message(ToHost::Detail { test: 0, failed: false, detail: json!("output") });
    model.handle_message(ToHost::Detail { test: 0, failed: true, detail: json!("traceback") });
    assert_eq!(model.test_details(0).unwrap()["details"], json!(["traceback"]));
}

#[test]
fn stacks_stay_through_later_inspections_until_the_test_ends() {
    let mut model = planned(&["a"]);
    for seen in [json!({"at": 1, "stacks": "main"}), json!({"at": 2, "stacks": null})] {
        let from_python = json!({"inspection": {"test": 0, "seen": seen}});
        model.handle_message(serde_json::from_value(from_python).unwrap());
    }
    assert_eq!(model.test_details(0).unwrap()["inspection"], json!({"at": 2, "stacks": "main"}));
    finish_test(&mut model, 0, "passed");
    assert!(model.test_details(0).unwrap()["inspection"].is_null());
}

#[test]
fn a_late_plan_does_not_undo_a_cancellation() {
    let mut model = DashboardModel::default();
    model.summary.stage = Stage::Stopping;
    model.handle_message(ToHost::Planned { ids: vec!["a".into()], slots: 1 });
    assert_eq!(model.summary.stage, Stage::Stopping);
}
