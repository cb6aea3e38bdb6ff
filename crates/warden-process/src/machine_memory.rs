//! How much memory this process's machine or container has, and whether that has run out.

/// The bytes that can be used without swapping, and without passing a container's limit.
#[cfg(all(unix, not(target_os = "linux")))]
pub fn free_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.available_memory()
}

/// The bytes that can be used without swapping. For this one call, `sysinfo` would bring three more
/// sets of Windows bindings into the build.
#[cfg(windows)]
pub fn free_memory() -> u64 {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};

    let size = size_of::<MEMORYSTATUSEX>() as u32;
    let mut status = MEMORYSTATUSEX { dwLength: size, ..MEMORYSTATUSEX::default() };
    // SAFETY: the call fills in a structure of the size that the structure states.
    let is_known = unsafe { GlobalMemoryStatusEx(&raw mut status) } != 0;
    if is_known { status.ullAvailPhys } else { u64::MAX }
}

/// How many processes the kernel has killed for lack of memory. Only Linux does that.
#[cfg(not(target_os = "linux"))]
pub fn out_of_memory_kills() -> u64 {
    0
}

#[cfg(target_os = "linux")]
pub use linux::{free_memory, out_of_memory_kills};

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::path::{Path, PathBuf};

    use procfs::process::Process;
    use procfs::{Current, Meminfo};

    /// The names that differ between the two versions of cgroups.
    struct Version {
        mount: &'static str,
        limit: &'static str,
        /// The entry of `memory.stat` for what the kernel cannot reclaim.
        used: &'static str,
        events: &'static str,
    }

    const V1: Version = Version {
        mount: "/sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        used: "total_rss",
        events: "memory.oom_control",
    };
    const V2: Version = Version {
        mount: "/sys/fs/cgroup",
        limit: "memory.max",
        used: "anon",
        events: "memory.events",
    };

    /// This process's memory cgroup and those above it. A container may show only some of them.
    fn cgroups() -> Vec<(&'static Version, PathBuf)> {
        let mut found = Vec::new();
        for cgroup in Process::myself().and_then(|own| own.cgroups()).into_iter().flatten() {
            let version = match cgroup.hierarchy {
                0 => &V2,
                _ if cgroup.controllers.iter().any(|name| name == "memory") => &V1,
                _ => continue,
            };
            let own = Path::new(cgroup.pathname.trim_start_matches('/'));
            found.extend(own.ancestors().map(|it| (version, Path::new(version.mount).join(it))));
        }
        found
    }

    /// The number after `key` in a file of such lines.
    fn entry(file: &Path, key: &str) -> Option<u64> {
        let text = fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
    }

    /// The bytes that can be used without swapping, and without passing a container's limit.
    pub fn free_memory() -> u64 {
        let in_cgroup = |(version, folder): (&Version, PathBuf)| {
            let limit: u64 =
                fs::read_to_string(folder.join(version.limit)).ok()?.trim().parse().ok()?;
            Some(limit.saturating_sub(entry(&folder.join("memory.stat"), version.used)?))
        };
        let on_machine = Meminfo::current().ok().and_then(|info| info.mem_available);
        cgroups().into_iter().filter_map(in_cgroup).chain(on_machine).min().unwrap_or(u64::MAX)
    }

    /// How many processes the kernel has killed for lack of memory, in this cgroup if that is known.
    pub fn out_of_memory_kills() -> u64 {
        let files = cgroups().into_iter().map(|(version, folder)| folder.join(version.events));
        files.chain(["/proc/vmstat".into()]).find_map(|it| entry(&it, "oom_kill")).unwrap_or(0)
    }
}
