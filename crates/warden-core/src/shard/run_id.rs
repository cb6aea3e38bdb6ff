//! The id that all shards of one run share, and that a retried job keeps.

/// For each CI system: a variable that shows the system, and the variable with the run's id.
const CI_SYSTEMS: [(&str, &str); 7] = [
    ("GITHUB_RUN_ID", "GITHUB_RUN_ID"),
    ("CI_PIPELINE_ID", "CI_PIPELINE_ID"),
    // CIRCLE_WORKFLOW_ID changes in a rerun from failed.
    ("CIRCLE_WORKFLOW_WORKSPACE_ID", "CIRCLE_WORKFLOW_WORKSPACE_ID"),
    ("BUILDKITE_BUILD_ID", "BUILDKITE_BUILD_ID"),
    ("BUILD_BUILDID", "BUILD_BUILDID"),
    ("BITBUCKET_BUILD_NUMBER", "BITBUCKET_BUILD_NUMBER"),
    // BUILD_TAG differs between the configurations of a matrix project.
    ("JENKINS_URL", "BUILD_NUMBER"),
];

/// A run's id, and the CI system's variable that gave it. An id from the user has no variable.
#[derive(Clone, Debug, PartialEq)]
pub struct RunId {
    pub id: String,
    pub variable: Option<String>,
}

impl RunId {
    /// The id that the user has `given`, or else the CI system's.
    pub fn find(given: Option<String>, env: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let env = |name: &str| env(name).filter(|value| !value.is_empty());
        if let Some(id) = given.filter(|id| !id.is_empty()).or_else(|| env("PYTEST_WARDEN_RUN")) {
            return Some(Self { id, variable: None });
        }
        CI_SYSTEMS.iter().find_map(|&(sign, variable)| {
            env(sign)?;
            Some(Self { id: env(variable)?, variable: Some(variable.into()) })
        })
    }

    /// Whether a merge that has this id may take a shard of the run `shard`. A CI system's id says
    /// nothing about a shard that did not get its id from that system.
    pub fn accepts(&self, shard: Option<&Self>) -> bool {
        let is_comparable =
            self.variable.is_none() || shard.is_some_and(|run| run.variable == self.variable);
        !is_comparable || shard.is_some_and(|run| run.id == self.id)
    }

    pub fn describe(run: Option<&Self>) -> String {
        match run {
            None => "a run without an id".into(),
            Some(Self { id, variable: None }) => format!("run {id}"),
            Some(Self { id, variable: Some(variable) }) => format!("run {id} ({variable})"),
        }
    }
}
