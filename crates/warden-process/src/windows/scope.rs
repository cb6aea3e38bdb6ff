//! Finds and kills the processes that this process starts itself, by putting it into a job.

use std::os::windows::io::AsRawHandle;
use std::time::Instant;

use windows_sys::Win32::System::JobObjects::AssignProcessToJobObject;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::check;
use super::job::{Job, ProcessHandle};
use crate::types::KILL_TIMEOUT;
use crate::{Process, ScopeOptions};

/// How long a round of killing waits for its last process to exit.
const POLL_MILLIS: u32 = 20;

/// The processes that this process starts after [`Self::open`], and their descendants. Dropping
/// the scope leaves them running.
pub struct ProcessScope(Option<Job>);

impl ProcessScope {
    /// A process cannot leave a job, so the scope stays empty in a calling program's process. It
    /// also stays empty if processes are to be kept, because those of tests are in the job too.
    pub fn open(options: ScopeOptions) -> Self {
        let job =
            (options.owns_process && options.kill_on_death).then(Job::new).and_then(Result::ok);
        Self(job.filter(|job| {
            // SAFETY: a plain call on a handle that we own.
            check(unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), GetCurrentProcess()) })
                .is_ok()
        }))
    }

    /// Does nothing, because a process cannot leave a job.
    pub fn close(&mut self) {}

    /// The living processes, oldest first, without the `spared` ones.
    pub fn list(&self, spared: &[u32]) -> Vec<Process> {
        let describe = |process: &ProcessHandle| {
            let member = process.member;
            Some(Process {
                pid: member.pid,
                command: process.command()?,
                origin: member.start_time,
            })
        };
        self.members(spared).iter().filter_map(describe).collect()
    }

    /// Kills all but the `spared` processes, and waits until they have exited.
    pub fn kill(&self, spared: &[u32]) {
        let until = Instant::now() + KILL_TIMEOUT;
        while let members @ [.., last] = &self.members(spared)[..]
            && Instant::now() < until
        {
            members.iter().for_each(ProcessHandle::terminate);
            last.ends_within(POLL_MILLIS);
        }
    }

    fn members(&self, spared: &[u32]) -> Vec<ProcessHandle> {
        let mut members: Vec<_> = self.0.iter().flat_map(Job::processes).collect();
        members.retain(|p| p.member.pid != std::process::id() && !spared.contains(&p.member.pid));
        members.sort_by_key(|process| process.member.start_time);
        members
    }
}

impl Drop for ProcessScope {
    fn drop(&mut self) {
        // Closing a kill-on-close job would kill this process too.
        if let Some(job) = self.0.take()
            && job.kill_on_close(false).is_err()
        {
            std::mem::forget(job);
        }
    }
}
