//! A clock that all processes share, and the measurement of CPU time and memory.

use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::{
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JobObjectBasicAccountingInformation,
    QueryInformationJobObject,
};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::ProcessStatus::{GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use crate::TreeUsage;

/// A monotonic clock that reads the same in every process of this machine.
pub fn monotonic() -> Duration {
    let (mut ticks, mut per_second) = (0, 1);
    // SAFETY: each call fills in its argument.
    unsafe {
        QueryPerformanceCounter(&raw mut ticks);
        QueryPerformanceFrequency(&raw mut per_second);
    }
    Duration::from_secs_f64(ticks as f64 / per_second as f64)
}

/// The CPU time of a job. A null handle means the job that this process is in.
pub(super) fn usage_of(job: HANDLE) -> TreeUsage {
    let mut used = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
    let (to, size) = ((&raw mut used).cast(), size_of_val(&used) as u32);
    // SAFETY: the structure belongs to the class.
    unsafe {
        QueryInformationJobObject(job, JobObjectBasicAccountingInformation, to, size, null_mut());
    }
    TreeUsage {
        cpu_seconds: (used.TotalUserTime + used.TotalKernelTime) as f64 / 1e7,
        ..TreeUsage::default()
    }
}

pub(super) fn memory(process: HANDLE) -> PROCESS_MEMORY_COUNTERS {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    let size = size_of_val(&counters) as u32;
    // SAFETY: the call fills in a structure of the size it is given.
    unsafe { GetProcessMemoryInfo(process, &raw mut counters, size) };
    counters
}

/// The resident memory of this process alone.
pub fn own_resident_bytes() -> u64 {
    // SAFETY: the call only returns a constant.
    memory(unsafe { GetCurrentProcess() }).WorkingSetSize as u64
}

/// Measures this process and its descendants.
#[derive(Default)]
pub struct UsageMeter {}

impl UsageMeter {
    pub fn read(&mut self) -> TreeUsage {
        // SAFETY: the call only returns a constant.
        let peak_bytes = memory(unsafe { GetCurrentProcess() }).PeakWorkingSetSize as u64;
        TreeUsage { peak_bytes, ..usage_of(null_mut()) }
    }
}
