//! Finding out whether a signal would cut a process's sleep short.

use nix::unistd::Pid;

/// Whether the main thread is in C's `sleep`, `usleep`, `nanosleep` or `pause`.
///
/// A signal ends these for good. Python's own `time.sleep` waits for a point in time or in
/// `select`, and Python resumes both.
pub(in super::super) fn is_in_native_sleep(pid: Pid) -> bool {
    // The number of the system call, and then its arguments in hexadecimal.
    let state = std::fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
    let fields: Vec<_> = state.split_whitespace().collect();
    let Some(Ok(number)) = fields.first().map(|number| number.parse()) else { return false };
    match number {
        libc::SYS_clock_nanosleep => fields.get(2) == Some(&"0x0"),
        libc::SYS_nanosleep | libc::SYS_rt_sigsuspend => true,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_pause => true,
        _ => false,
    }
}
