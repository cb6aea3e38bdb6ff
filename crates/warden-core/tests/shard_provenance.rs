//! Whether shards are from one run, and how a refusal names their differences.

use warden_core::shard::files::{FileKind, FileState, ShardFiles};
use warden_core::shard::{Merge, RunId, ShardSummary, faults};

/// The id under these variables, given as `NAME=VALUE NAME=VALUE`.
fn run_in(variables: &str) -> Option<RunId> {
    let pairs: Vec<_> = variables.split(' ').filter_map(|pair| pair.split_once('=')).collect();
    RunId::find(None, |name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
}

fn shard(number: usize, of: usize) -> ShardSummary {
    ShardSummary {
        file: format!("s{number}"),
        shard: number,
        of,
        is_complete: true,
        is_started: true,
        has_provenance: true,
        ..ShardSummary::default()
    }
}

fn merge_runs(first: &str, second: &str, merge: &str) -> Vec<String> {
    let shards = [(1, first), (2, second)]
        .map(|(number, variables)| ShardSummary { run: run_in(variables), ..shard(number, 2) });
    faults(&shards, &Merge { run: run_in(merge), ..Merge::default() })
}

#[test]
fn each_ci_system_merges_a_retry_and_refuses_another_run() {
    for (run, per_job) in [
        ("GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT"),
        ("CI_PIPELINE_ID", "CI_JOB_ID"),
        ("CIRCLE_WORKFLOW_WORKSPACE_ID", "CIRCLE_WORKFLOW_ID"),
        ("BUILDKITE_BUILD_ID", "BUILDKITE_RETRY_COUNT"),
        ("BUILD_BUILDID", "SYSTEM_JOBATTEMPT"),
        ("BITBUCKET_BUILD_NUMBER", "BITBUCKET_STEP_UUID"),
        ("JENKINS_URL=here BUILD_NUMBER", "BUILD_TAG"),
        ("GITHUB_RUN_ID=1 PYTEST_WARDEN_RUN", "GITHUB_RUN_ATTEMPT"),
    ] {
        let job = |id, attempt| format!("{run}={id} {per_job}={attempt}");
        assert!(merge_runs(&job(7, 1), &job(7, 2), &job(7, 2)).is_empty(), "{run}");
        assert!(merge_runs(&job(7, 1), &job(6, 1), "")[0].contains("s2 is from run 6"), "{run}");
        assert!(merge_runs(&job(6, 1), &job(6, 1), &job(7, 1))[0].contains("merge is for run 7"));
    }
}

#[test]
fn shards_without_an_id_merge_only_with_each_other_and_not_under_a_given_id() {
    assert!(merge_runs("", "", "GITHUB_RUN_ID=7").is_empty());
    assert_eq!(
        merge_runs("GITHUB_RUN_ID=7", "", ""),
        ["s1 is from run 7 (GITHUB_RUN_ID), and s2 is from a run without an id"]
    );
    assert_eq!(merge_runs("", "", "PYTEST_WARDEN_RUN=7").len(), 1);
}

#[test]
fn later_shards_are_compared_in_what_the_first_does_not_list() {
    let with = |number, version: Option<&str>| {
        let state = |it: &str| ("<sys.path>/lib".into(), FileState(it.into(), FileKind::Library));
        let (files, packages) = (version.map(state).into_iter().collect(), ["lib".into()].into());
        let files = Some(ShardFiles { files, packages, ..ShardFiles::default() });
        ShardSummary { files, ..shard(number, 3) }
    };
    let shards = [with(1, None), with(2, Some("1.0")), with(3, Some("1.1"))];
    assert_eq!(
        faults(&shards, &Merge::default())[0],
        "s2 and s3 ran different code or data in 1 file(s): <sys.path>/lib (1.0 and 1.1)"
    );
}
