//! How many CPUs this process may use.

/// The logical CPUs that affinity and cgroup quotas allow this process to use.
pub fn logical_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, std::num::NonZero::get)
}

/// The number of physical cores that the [`logical_cpus`] belong to.
pub fn physical_cpus() -> usize {
    allowed_cores().unwrap_or_else(num_cpus::get_physical).clamp(1, logical_cpus())
}

/// Whether more threads want to run at this moment than there are CPUs. Only Linux tells.
pub fn is_overloaded() -> bool {
    #[cfg(target_os = "linux")]
    {
        use procfs::{Current, LoadAverage};
        // The thread that asks is one of them.
        LoadAverage::current().is_ok_and(|load| load.cur as usize > logical_cpus() + 1)
    }
    #[cfg(not(target_os = "linux"))]
    false
}

#[cfg(target_os = "linux")]
fn allowed_cores() -> Option<usize> {
    use nix::sched::{CpuSet, sched_getaffinity};

    let allowed = sched_getaffinity(nix::unistd::Pid::this()).ok()?;
    let siblings = |cpu| {
        std::fs::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings")).ok()
    };
    let cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true));
    Some(cpus.map(siblings).collect::<Option<std::collections::HashSet<_>>>()?.len())
}

#[cfg(not(target_os = "linux"))]
fn allowed_cores() -> Option<usize> {
    None
}
