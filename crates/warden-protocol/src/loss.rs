//! Why a worker was lost, and what it left behind.

use crate::{Payload, TestIndex};

choices! {
    /// What ended a worker before its time.
    LossKind {
        Timeout,
        SessionTimeout,
        Memory,
        Crash,
        /// The user killed the test from the dashboard.
        Killed,
        /// The worker did not stop within the grace period after the run was interrupted.
        Interrupted,
    }
}

records! {
    /// The kind of a loss, with its figures.
    LossCause {
        kind: LossKind,
        /// The limit or the signal in words, such as `2s` or `was killed by SIGSEGV`. May be empty.
        detail: String,
        /// The deadline that was missed, in seconds.
        limit: Option<f64>,
    }

    /// What a worker has written to its files in the run's folder, which outlive a kill.
    #[derive(Default)]
    Evidence {
        /// Its threads' stacks, as faulthandler writes them.
        stacks: Payload,
        /// Captured output and log records that are in no report yet.
        stdout: Payload,
        stderr: Payload,
        log: Payload,
    }

    /// A process that a worker started, directly or not.
    ChildProcess {
        pid: u32,
        command: String,
    }

    /// A process that was still running when the last worker had gone.
    Leak {
        process: ChildProcess,
        /// The test that started it. `None` if it is older than its worker's first test.
        test: Option<TestIndex>,
    }

    /// What one living process of a worker's tree uses.
    ProcessSample {
        pid: u32,
        parent: u32,
        command: String,
        cpu_seconds: f64,
        resident_bytes: u64,
    }
}

impl LossKind {
    /// The kind as the concurrency report's files name it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::SessionTimeout => "session_timeout",
            Self::Memory => "memory",
            Self::Crash => "crash",
            Self::Killed => "killed",
            Self::Interrupted => "interrupted",
        }
    }
}

impl LossCause {
    /// The cause as the concurrency report and the dashboard show it, such as `timeout: 2s`.
    pub fn summary(&self) -> String {
        let kind = self.kind.key().replace('_', " ");
        if self.detail.is_empty() { kind } else { format!("{kind}: {}", self.detail) }
    }
}

impl Evidence {
    pub fn parts_mut(&mut self) -> [&mut Payload; 4] {
        [&mut self.stacks, &mut self.stdout, &mut self.stderr, &mut self.log]
    }
}
