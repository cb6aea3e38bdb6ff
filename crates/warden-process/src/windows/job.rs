//! A Job Object and the processes in it.

use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Wdk::System::Threading::{
    NtQueryInformationProcess, ProcessBasicInformation, ProcessCommandLineInformation,
};
use windows_sys::Win32::Foundation::{FILETIME, UNICODE_STRING, WAIT_TIMEOUT};
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JobObjectBasicProcessIdList,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
    TerminateJobObject,
};
use windows_sys::Win32::System::SystemInformation::GetSystemTimePreciseAsFileTime;
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_QUERY_INFORMATION,
    PROCESS_SYNCHRONIZE, PROCESS_TERMINATE, QueryFullProcessImageNameW, TerminateProcess,
    WaitForSingleObject,
};

use super::{check, usage};
use crate::StartTime;
use crate::ancestry::ProcessInfo;

/// The most processes of one tree that are listed. Any further ones are still killed.
const MAX_LISTED: usize = 4096;
const KILLED_EXIT_CODE: u32 = 1;

/// Reads the present as a [`StartTime`].
#[derive(Default)]
pub struct StartTimeClock {}

impl StartTimeClock {
    pub fn now(&self) -> StartTime {
        let mut now = FILETIME::default();
        // SAFETY: the call fills in `now`.
        unsafe { GetSystemTimePreciseAsFileTime(&raw mut now) };
        StartTime(ticks(now), 0)
    }
}

pub(super) fn ticks(time: FILETIME) -> u64 {
    u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)
}

/// An owned Job Object.
pub(super) struct Job(pub OwnedHandle);

impl Job {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the handle is new.
        let handle = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(null(), null())) };
        let job = Self(handle.try_into().map_err(|_| io::Error::last_os_error())?);
        job.kill_on_close(true)?;
        Ok(job)
    }

    pub fn kill_on_close(&self, kill: bool) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        // A crash must end the process, not open a dialog that nobody will close.
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
            // A test that asks for a child outside the job gets one, as in plain pytest.
            | JOB_OBJECT_LIMIT_BREAKAWAY_OK
            | if kill { JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE } else { 0 };
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the structure belongs to the class.
        check(unsafe {
            SetInformationJobObject(self.0.as_raw_handle(), class, (&raw const limits).cast(), size)
        })
    }

    pub fn terminate(&self) {
        // SAFETY: a plain call on a handle that we own.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), KILLED_EXIT_CODE) };
    }

    pub fn processes(&self) -> Vec<ProcessHandle> {
        #[repr(C)]
        struct List {
            assigned: u32,
            listed: u32,
            pids: [usize; MAX_LISTED],
        }
        // SAFETY: zeroes are a valid list, which is laid out as the class demands. If the list is
        // too short, the call fails but still fills it.
        let list = unsafe {
            let mut list: List = std::mem::zeroed();
            let (to, size) = ((&raw mut list).cast(), size_of::<List>() as u32);
            let job = self.0.as_raw_handle();
            QueryInformationJobObject(job, JobObjectBasicProcessIdList, to, size, null_mut());
            list
        };
        list.pids
            .iter()
            .take(list.listed as usize)
            .filter_map(|&p| self.open_process(p as u32))
            .collect()
    }

    fn open_process(&self, pid: u32) -> Option<ProcessHandle> {
        let access = PROCESS_QUERY_INFORMATION | PROCESS_TERMINATE | PROCESS_SYNCHRONIZE;
        // SAFETY: the handle is new, and each call fills in a structure of the size it is given.
        unsafe {
            let handle = HandleOrNull::from_raw_handle(OpenProcess(access, 0, pid));
            let handle = OwnedHandle::try_from(handle).ok()?;
            let raw = handle.as_raw_handle();
            // The pid may have been reused by another process before the handle was opened.
            let mut inside = 0;
            IsProcessInJob(raw, self.0.as_raw_handle(), &raw mut inside);
            check(inside).ok()?;
            let mut times = [FILETIME::default(); 4];
            let [created, exited, kernel, user] = &mut times;
            check(GetProcessTimes(raw, created, exited, kernel, user)).ok()?;
            let mut basic = PROCESS_BASIC_INFORMATION::default();
            let (to, size) = ((&raw mut basic).cast(), size_of_val(&basic) as u32);
            NtQueryInformationProcess(raw, ProcessBasicInformation, to, size, null_mut());
            let parent = basic.InheritedFromUniqueProcessId as u32;
            let member = ProcessInfo { pid, parent, start_time: StartTime(ticks(times[0]), pid) };
            let cpu_seconds = (ticks(times[2]) + ticks(times[3])) as f64 / 1e7;
            Some(ProcessHandle { member, cpu_seconds, handle })
                .filter(|process| !process.ends_within(0))
        }
    }
}

/// A process of the job. The open handle keeps its pid from being reused.
pub(super) struct ProcessHandle {
    pub member: ProcessInfo,
    pub cpu_seconds: f64,
    handle: OwnedHandle,
}

impl ProcessHandle {
    pub fn terminate(&self) {
        // SAFETY: a plain call on a handle that we own.
        unsafe { TerminateProcess(self.handle.as_raw_handle(), KILLED_EXIT_CODE) };
    }

    pub fn ends_within(&self, millis: u32) -> bool {
        // SAFETY: a plain call on a handle that we own.
        unsafe { WaitForSingleObject(self.handle.as_raw_handle(), millis) != WAIT_TIMEOUT }
    }

    pub fn memory(&self) -> u64 {
        usage::memory(self.handle.as_raw_handle()).WorkingSetSize as u64
    }

    /// The command line, or the executable where the system does not give that.
    pub fn command(&self) -> Option<String> {
        let mut area = vec![0_u64; 8200];
        let (raw, to) = (self.handle.as_raw_handle(), area.as_mut_ptr());
        let size = size_of_val(&*area) as u32;
        // SAFETY: both calls write within `area`. The first writes a string header that points
        // into the rest of it.
        let text = unsafe {
            let class = ProcessCommandLineInformation;
            if NtQueryInformationProcess(raw, class, to.cast(), size, null_mut()) >= 0 {
                let line = *to.cast::<UNICODE_STRING>();
                let start = std::ptr::NonNull::new(line.Buffer)?;
                std::slice::from_raw_parts(start.as_ptr(), usize::from(line.Length) / 2)
            } else {
                let mut length = size / 2;
                check(QueryFullProcessImageNameW(raw, 0, to.cast(), &raw mut length)).ok()?;
                std::slice::from_raw_parts(to.cast(), length as usize)
            }
        };
        Some(String::from_utf16_lossy(text))
    }
}
