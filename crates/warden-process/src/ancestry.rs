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

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    fn at(time: u64) -> StartTime {
        StartTime(time, 0)
    }

    /// The worker 1 started 2 and 4, and 2 later started 3. Process 5 is an orphan.
    fn tree() -> Vec<ProcessInfo> {
        [(3, 2, 40), (5, 0, 50), (1, 0, 10), (4, 1, 30), (2, 1, 20)]
            .map(|(pid, parent, time)| ProcessInfo { pid, parent, start_time: at(time) })
            .into()
    }

    fn filter(spare: Option<Range<u64>>) -> ProcessFilter {
        let spare = spare.into_iter().map(|span| at(span.start)..at(span.end)).collect();
        ProcessFilter { since: at(10), spare }
    }

    #[test]
    fn an_origin_is_the_start_of_the_oldest_ancestor_below_the_worker() {
        let origins = filter(None).origins(&tree());
        assert_eq!(origins, [(2, at(20)), (4, at(30)), (3, at(20)), (5, at(50))]);
    }

    #[test]
    fn the_later_children_of_a_spared_process_are_spared() {
        assert_eq!(filter(Some(15..25)).spared(&tree()), [2, 3]);
        assert!(filter(Some(35..45)).spared(&tree()).is_empty());
    }

    #[test]
    fn a_spared_span_excludes_its_start_and_includes_its_end() {
        assert_eq!(filter(Some(20..30)).spared(&tree()), [4]);
    }

    #[test]
    fn a_list_leaves_out_spared_vanished_and_known_processes() {
        let (filter, mut listed) = (filter(Some(25..35)), Vec::new());
        for _ in 0..2 {
            filter.list(&tree(), |pid| (pid != 5).then(|| format!("program {pid}")), &mut listed);
        }
        let commands: Vec<_> = listed.iter().map(|process| process.command.as_str()).collect();
        assert_eq!(commands, ["program 2", "program 3"]);
    }

    #[cfg(unix)]
    #[test]
    fn descendants_are_found_once_though_roots_overlap() {
        let children = |pid| tree().iter().filter(|p| p.parent == pid).map(|p| p.pid).collect();
        let mut found = with_descendants([2, 1], children);
        found.sort_unstable();
        assert_eq!(found, [1, 2, 3, 4]);
    }
}
