//! The dashboard's buttons, and what each one asks of the run loop.

use serde::Deserialize;

use crate::messages::ToController;
use crate::model::{DashboardModel, Stage};
use crate::run_loop::Input;
use crate::selection::Selection;

/// Which button was pressed. `Verb` in `api.js`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Stop,
    RerunAll,
    RerunFailed,
    RerunFile,
    RerunTest,
    Debug,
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
}

impl Action {
    /// `None` if the action does not apply now, for example because the page is out of date.
    pub fn to_input(&self, model: &DashboardModel) -> Option<Input> {
        let position = self.test.filter(|_| self.epoch == model.epoch);
        let id = || Some(model.tests.get(position?)?.id.clone());
        let rerun = |selection| model.summary.allows_reruns.then_some(Input::Rerun(selection));
        match self.verb {
            Verb::Stop => (model.summary.stage != Stage::Finished).then_some(Input::Stop),
            Verb::RerunAll => rerun(Selection::default()),
            Verb::RerunFailed => {
                let ids = model.failed_ids();
                // An empty selection would mean the whole suite.
                if ids.is_empty() { None } else { rerun(Selection::tests(ids)) }
            }
            Verb::RerunFile => {
                let file = id()?.split("::").next().map(str::to_owned);
                rerun(Selection { file, ..Selection::default() })
            }
            Verb::RerunTest => rerun(Selection::tests(vec![id()?])),
            Verb::Debug => rerun(Selection { debug: true, ..Selection::tests(vec![id()?]) }),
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
    use super::*;
    use crate::messages::ToHost;

    fn model() -> DashboardModel {
        let mut model = DashboardModel::default();
        model.summary.allows_reruns = true;
        let ids = vec!["a.py::Class::test_one".into(), "b.py::test_two".into()];
        model.handle_message(ToHost::Planned { ids, slots: 1 });
        model
    }

    fn selection(model: &DashboardModel, verb: Verb, epoch: u64, test: usize) -> Option<Selection> {
        match (Action { verb, epoch, test: Some(test) }).to_input(model)? {
            Input::Rerun(selection) => Some(selection),
            _ => panic!("not a rerun"),
        }
    }

    #[test]
    fn a_position_is_valid_only_in_its_epoch() {
        let model = model();
        assert_eq!(selection(&model, Verb::RerunTest, 1, 1).unwrap().ids, ["b.py::test_two"]);
        assert_eq!(selection(&model, Verb::RerunTest, 0, 1), None);
        assert_eq!(selection(&model, Verb::RerunTest, 1, 2), None);
    }

    #[test]
    fn rerun_file_selects_the_tests_file() {
        assert_eq!(selection(&model(), Verb::RerunFile, 1, 0).unwrap().file.unwrap(), "a.py");
    }

    #[test]
    fn rerun_failed_runs_nothing_when_nothing_has_failed() {
        let mut model = model();
        assert_eq!(selection(&model, Verb::RerunFailed, 1, 0), None);
        model.handle_message(ToHost::Abandoned(vec![1]));
        assert_eq!(selection(&model, Verb::RerunFailed, 1, 0).unwrap().ids, ["b.py::test_two"]);
    }

    #[test]
    fn a_host_that_exits_after_one_run_refuses_reruns() {
        let mut model = model();
        model.summary.allows_reruns = false;
        assert_eq!(selection(&model, Verb::RerunAll, 1, 0), None);
    }
}
