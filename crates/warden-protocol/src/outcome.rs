//! The phases of a worker, and the outcomes of reports, tests and runs.

choices! {
    /// What a worker is doing. `Setup`, `Call` and `Teardown` are pytest's phases of a test.
    Phase {
        Collect,
        BetweenTests,
        Setup,
        Call,
        Teardown,
        SessionTeardown,
        SessionFinish,
        Exit,
    }

    /// What one of pytest's reports says.
    ReportOutcome {
        Passed,
        Failed,
        Skipped,
        /// A failure that a plugin has set aside, because it will run the test again.
        Rerun,
        /// A flaky test's failure, which pytest shows as an expected one.
        Quarantined,
        /// A word of a plugin's own.
        Other,
    }

    /// A test's one result, over all its attempts.
    TestOutcome {
        Passed,
        /// The test passed after an attempt that had failed.
        Flaky,
        Failed,
        Skipped,
    }

    /// Why a run starts no more tests.
    StopReason {
        /// pytest asked for it, as on `pytest.exit()` or `session.shouldstop`.
        Requested,
        /// The user interrupted the run with a signal.
        Interrupted,
        /// An editor, the dashboard or a cluster's transport ended the run.
        Aborted,
        MaxFailures,
        TooManyCrashes,
        SessionTimeout,
        /// Tests are left, and no worker can run them.
        NoWorkers,
    }
}

records! {
    /// The part of a pytest report that decides outcomes.
    #[derive(Copy)]
    PhaseReport {
        /// `None` for a report that is not of a phase, such as a subtest's.
        phase: Option<Phase>,
        outcome: ReportOutcome,
        /// Whether pytest's session counts the report towards `--maxfail` and the exit code.
        /// It does not count a test that fails only because its subtests did.
        counts_as_failure: bool,
        seconds: f64,
    }

    /// The totals of a run.
    #[derive(Copy, Default)]
    RunSummary {
        passed: usize,
        flaky: usize,
        failed: usize,
        skipped: usize,
        /// Tests without a result, because the run stopped early.
        unrun: usize,
        /// Reports that count as failures. One test can have several.
        failures: usize,
        /// Errors that belong to no test.
        faults: usize,
    }
}

impl Phase {
    pub const ALL: [Self; 8] = [
        Self::Collect,
        Self::BetweenTests,
        Self::Setup,
        Self::Call,
        Self::Teardown,
        Self::SessionTeardown,
        Self::SessionFinish,
        Self::Exit,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Collect => "collect",
            Self::BetweenTests => "between",
            Self::Setup => "setup",
            Self::Call => "call",
            Self::Teardown => "teardown",
            Self::SessionTeardown => "session teardown",
            Self::SessionFinish => "session finish",
            Self::Exit => "exit",
        }
    }

    /// The position among a test's three phases, if this is one of them.
    pub fn index_in_test(self) -> Option<usize> {
        [Self::Setup, Self::Call, Self::Teardown].iter().position(|&phase| phase == self)
    }

    /// Whether the worker has run its last test's own code by this phase.
    pub fn is_after_tests(self) -> bool {
        matches!(self, Self::SessionTeardown | Self::SessionFinish | Self::Exit)
    }
}

impl ReportOutcome {
    /// The word that pytest has in `report.outcome`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped | Self::Quarantined => "skipped",
            Self::Rerun => "rerun",
            Self::Other => "unknown",
        }
    }
}

impl RunSummary {
    /// Whether nothing has failed. pytest's exit code, last line and JUnit file all follow this.
    pub fn is_success(&self) -> bool {
        self.failures == 0 && self.faults == 0
    }
}

#[cfg(feature = "python")]
#[pyo3::pymethods]
impl PhaseReport {
    #[new]
    fn new(
        phase: Option<Phase>,
        outcome: ReportOutcome,
        counts_as_failure: bool,
        seconds: f64,
    ) -> Self {
        Self { phase, outcome, counts_as_failure, seconds }
    }
}
