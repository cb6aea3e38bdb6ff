//! The dashboard's buttons, and what each one asks of the run loop.

use serde::Deserialize;

use crate::messages::ToController;
use crate::model::{Model, Stage};
use crate::run_loop::Input;
use crate::selection::{Selection, enclosing_nodes};

/// Which button was pressed. `Verb` in `api.js`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Stop,
    RerunAll,
    RerunFailed,
    Rerun,
    Debug,
    Explain,
    Kill,
    Stacks,
}

/// A request from the page to do something.
#[derive(Deserialize)]
pub struct Action {
    verb: Verb,
    epoch: u64,
    /// A position and not an id, so that a request can only ever name a collected test.
    test: Option<usize>,
    /// The id of the class or file of `test` that is meant in its place.
    group: Option<String>,
}

impl Action {
    /// `None` if the action does not apply now, for example because the page is out of date.
    pub fn to_input(&self, model: &Model) -> Option<Input> {
        let id = self.test.and_then(|position| model.id_at(self.epoch, position));
        let position = id.and(self.test);
        let selected = || {
            let wanted = self.group.as_deref().or(id)?;
            let node = enclosing_nodes(id?).find(|&node| node == wanted)?;
            Some(Selection::of([node.to_owned()]))
        };
        let rerun = |selection| model.summary.allows_reruns.then_some(Input::Rerun(selection));
        match self.verb {
            Verb::Stop => (model.summary.stage != Stage::Finished).then_some(Input::Stop),
            Verb::RerunAll => rerun(Selection::default()),
            Verb::RerunFailed => {
                let ids = model.failed_ids();
                // An empty selection would mean the whole suite.
                if ids.is_empty() { None } else { rerun(Selection::of(ids)) }
            }
            Verb::Rerun => rerun(selected()?),
            Verb::Debug => rerun(Selection { debug: true, ..selected()? }),
            Verb::Explain => {
                let is_idle = model.summary.allows_reruns && model.summary.stage == Stage::Finished;
                is_idle.then_some(Input::Explain(id?.to_owned()))
            }
            Verb::Kill => {
                let (worker, test) = model.find_running(position?)?;
                Some(Input::Forward(ToController::Kill { worker, test }))
            }
            Verb::Stacks => {
                let (worker, _) = model.find_running(position?)?;
                Some(Input::Forward(ToController::Inspect { worker, stacks: true }))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn model() -> Model {
        let mut model = Model::default();
        model.summary.allows_reruns = true;
        model.begin(&[], &["a.py::Class::test_one", "b.py::test_two"]);
        model
    }

    /// The nodes that a request reruns.
    fn rerun(model: &Model, request: serde_json::Value) -> Option<Vec<String>> {
        match serde_json::from_value::<Action>(request).unwrap().to_input(model)? {
            Input::Rerun(selection) => Some(selection.nodes.into_iter().collect()),
            _ => panic!("not a rerun"),
        }
    }

    #[test]
    fn a_position_is_valid_only_in_its_epoch() {
        let at =
            |epoch, test| rerun(&model(), json!({"verb": "rerun", "epoch": epoch, "test": test}));
        assert_eq!(at(1, 1).unwrap(), ["b.py::test_two"]);
        assert_eq!((at(0, 1), at(1, 2)), (None, None));
    }

    #[test]
    fn a_group_must_be_one_that_the_test_is_in() {
        let group =
            |id| rerun(&model(), json!({"verb": "rerun", "epoch": 1, "test": 0, "group": id}));
        assert_eq!(group("a.py::Class").unwrap(), ["a.py::Class"]);
        assert_eq!((group("b.py"), group("a.p")), (None, None));
    }

    #[test]
    fn rerun_failed_runs_nothing_when_nothing_has_failed() {
        let (mut model, request) = (model(), json!({"verb": "rerun_failed", "epoch": 1}));
        assert_eq!(rerun(&model, request.clone()), None);
        model.report(1, "failed");
        assert_eq!(rerun(&model, request).unwrap(), ["b.py::test_two"]);
    }

    #[test]
    fn a_host_that_exits_after_one_run_refuses_reruns() {
        let mut model = model();
        model.summary.allows_reruns = false;
        assert_eq!(rerun(&model, json!({"verb": "rerun_all", "epoch": 1})), None);
    }
}
