//! Finds and kills the processes that this process starts itself, outside any keeper's tree.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::system::{self, Tracker};
use crate::ancestry::{ProcessInfo, with_descendants};
use crate::types::KILL_TIMEOUT;
use crate::{Process, ScopeOptions, StartTime};

/// The pause between rounds of killing, in which the killed processes exit.
const KILL_INTERVAL: Duration = Duration::from_millis(1);

/// The processes that this process starts between [`Self::open`] and [`Self::close`], and their
/// descendants. Dropping the scope leaves them running.
pub struct ProcessScope {
    tracker: Tracker,
    opened: StartTime,
    closed: Option<StartTime>,
}

impl ProcessScope {
    pub fn open(options: ScopeOptions) -> Self {
        // The tracker may start a process of its own, which must be older than the scope.
        let tracker = Tracker::start(options);
        Self { tracker, opened: system::start_time_now(), closed: None }
    }

    /// Leaves out whatever this process starts from now on, and undoes its process-wide changes.
    pub fn close(&mut self) {
        self.closed.get_or_insert_with(system::start_time_now);
        self.tracker.stop_marking();
    }

    /// The living processes, oldest first, without the `spared` ones.
    pub fn list(&self, spared: &[u32]) -> Vec<Process> {
        let describe = |ProcessInfo { pid, start_time, .. }| {
            Some(Process { pid, command: system::command_line(pid)?, origin: start_time })
        };
        self.members(spared).into_iter().filter_map(describe).collect()
    }

    /// Kills all but the `spared` processes, and waits until they have exited.
    pub fn kill(&self, spared: &[u32]) {
        let until = Instant::now() + KILL_TIMEOUT;
        while let members @ [_, ..] = &self.members(spared)[..]
            && Instant::now() < until
        {
            for &member in members {
                system::signal(member, Signal::SIGKILL);
            }
            std::thread::sleep(KILL_INTERVAL);
        }
    }

    fn members(&self, spared: &[u32]) -> Vec<ProcessInfo> {
        let is_in_time = |child: &ProcessInfo| {
            child.start_time > self.opened && self.closed.is_none_or(|end| child.start_time <= end)
        };
        let children = self.tracker.started_children().into_iter().filter_map(system::process_info);
        let roots = children.filter(is_in_time).map(|child| child.pid).chain(self.tracker.marked());
        let excluded: HashSet<_> =
            with_descendants(self.tracker.unrelated_children(), system::children)
                .into_iter()
                .chain(spared.iter().copied())
                .collect();
        let pids = with_descendants(roots, system::children).into_iter();
        let mut members: Vec<_> =
            pids.filter(|pid| !excluded.contains(pid)).filter_map(system::process_info).collect();
        members.sort_by_key(|member| member.start_time);
        members
    }
}
