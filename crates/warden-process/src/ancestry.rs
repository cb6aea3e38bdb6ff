//! Parent and child relations between processes, without system calls.
//!
//! A process's origin is the start time of its oldest living ancestor below the worker. The origin
//! tells which test started the process.

use std::collections::{HashMap, HashSet};

use crate::{Process, ProcessFilter, ProcessUsage, StartTime};

/// A living process. The start time tells it from a later process with the same pid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessInfo {
    pub pid: u32,
    pub parent: u32,
    pub start_time: StartTime,
}

impl ProcessInfo {
    pub fn with_usage(
        self,
        command: String,
        (cpu_seconds, resident_bytes): (f64, u64),
    ) -> ProcessUsage {
        ProcessUsage { pid: self.pid, parent: self.parent, command, cpu_seconds, resident_bytes }
    }
}

/// The `roots` and all their descendants, each once.
#[cfg(unix)]
pub(crate) fn with_descendants(
    roots: impl IntoIterator<Item = u32>,
    children: impl Fn(u32) -> Vec<u32>,
) -> Vec<u32> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut pending: Vec<_> = roots.into_iter().collect();
    while let Some(pid) = pending.pop() {
        if seen.insert(pid) {
            found.push(pid);
            pending.extend(children(pid));
        }
    }
    found
}

impl ProcessFilter {
    /// Whether a process with this origin is to be left running.
    pub(crate) fn spares(&self, origin: StartTime) -> bool {
        self.spare.iter().any(|span| span.start < origin && origin <= span.end)
    }

    /// The pid and origin of each process that the worker started, oldest first.
    pub(crate) fn origins(&self, members: &[ProcessInfo]) -> Vec<(u32, StartTime)> {
        let mut members: Vec<_> = members.iter().filter(|m| m.start_time > self.since).collect();
        members.sort_by_key(|member| member.start_time);
        let mut origins = HashMap::new();
        let trace = |member: &ProcessInfo| {
            let origin = *origins.get(&member.parent).unwrap_or(&member.start_time);
            origins.insert(member.pid, origin);
            (member.pid, origin)
        };
        members.into_iter().map(trace).collect()
    }

    /// Adds the processes that are not spared to `listed`, unless they are already there.
    pub(crate) fn list(
        &self,
        members: &[ProcessInfo],
        command: impl Fn(u32) -> Option<String>,
        listed: &mut Vec<Process>,
    ) {
        let known: HashSet<_> = listed.iter().map(|p| p.pid).collect();
        for (pid, origin) in self.origins(members) {
            if !self.spares(origin) && !known.contains(&pid) {
                listed.extend(command(pid).map(|command| Process { pid, command, origin }));
            }
        }
    }

    /// The pids of the processes that are to be left running.
    pub(crate) fn spared(&self, members: &[ProcessInfo]) -> Vec<u32> {
        let origins = self.origins(members).into_iter();
        origins.filter(|&(_, origin)| self.spares(origin)).map(|(pid, _)| pid).collect()
    }
}
