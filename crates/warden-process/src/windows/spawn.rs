//! Starting a process that is inside its job from the first instruction.
//!
//! A venv's python.exe is a launcher. If it joined the job later, it could already have started
//! the real interpreter outside the job. Rust's `Command` cannot pass a job to `CreateProcess`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle, RawHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_UNICODE_ENVIRONMENT, CreateProcessW,
    DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST, PROCESS_INFORMATION,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
};

use super::check;
use super::job::Job;
use crate::Program;

/// Starts `program` in `job`. `handles` begins with stdin, stdout and stderr. The numbers of the
/// other handles are passed as the last argument.
pub(super) fn spawn(
    program: &Program,
    job: &Job,
    handles: &[RawHandle],
) -> io::Result<OwnedHandle> {
    let address: Vec<_> =
        handles[3..].iter().map(|&handle| (handle as usize).to_string()).collect();
    let mut line = command_line(program.args.iter().chain([&OsString::from(address.join(","))]));
    let mut env = Vec::new();
    for (name, value) in &program.env {
        env.extend(name.encode_wide().chain([u16::from(b'=')]).chain(nul_terminated(value)));
    }
    env.push(0);
    let folder: Vec<_> = nul_terminated(program.folder.as_os_str()).collect();
    let jobs = [job.0.as_raw_handle()];

    // SAFETY: the attribute list has the size that the system asked for, and everything that it
    // and the start-up structure point to outlives the call that creates the process.
    unsafe {
        for &handle in handles {
            check(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
        }
        let mut size = 0;
        InitializeProcThreadAttributeList(null_mut(), 2, 0, &raw mut size);
        let mut area = vec![0_usize; size.div_ceil(size_of::<usize>())];
        let list = area.as_mut_ptr().cast();
        check(InitializeProcThreadAttributeList(list, 2, 0, &raw mut size))?;
        let set = |attribute: u32, values: &[RawHandle]| {
            let (from, size) = (values.as_ptr().cast(), size_of_val(values));
            check(UpdateProcThreadAttribute(
                list,
                0,
                attribute as usize,
                from,
                size,
                null_mut(),
                null(),
            ))
        };
        set(PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs)?;
        set(PROC_THREAD_ATTRIBUTE_HANDLE_LIST, handles)?;

        let mut startup = STARTUPINFOEXW { lpAttributeList: list, ..Default::default() };
        startup.StartupInfo.cb = size_of::<STARTUPINFOEXW>() as u32;
        startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
        startup.StartupInfo.hStdInput = handles[0];
        startup.StartupInfo.hStdOutput = handles[1];
        startup.StartupInfo.hStdError = handles[2];
        let mut process = PROCESS_INFORMATION::default();
        let created = check(CreateProcessW(
            null(),
            line.as_mut_ptr(),
            null(),
            null(),
            1,
            // In a group of its own, the worker leaves Ctrl-C to the controller.
            CREATE_NEW_PROCESS_GROUP | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
            env.as_ptr().cast(),
            folder.as_ptr(),
            &raw const startup.StartupInfo,
            &raw mut process,
        ));
        DeleteProcThreadAttributeList(list);
        created?;
        drop(OwnedHandle::from_raw_handle(process.hThread));
        Ok(OwnedHandle::from_raw_handle(process.hProcess))
    }
}

fn nul_terminated(text: &OsStr) -> impl Iterator<Item = u16> {
    text.encode_wide().chain([0])
}

/// Quotes every argument by the C runtime's rules: backslashes double only before a quote.
fn command_line<'a>(args: impl Iterator<Item = &'a OsString>) -> Vec<u16> {
    let [space, quote, backslash] = [b' ', b'"', b'\\'].map(u16::from);
    let mut line = Vec::new();
    for arg in args {
        line.push(quote);
        let mut run = 0;
        for unit in arg.encode_wide() {
            if unit == quote {
                line.extend(std::iter::repeat_n(backslash, run + 1));
            }
            run = if unit == backslash { run + 1 } else { 0 };
            line.push(unit);
        }
        line.extend(std::iter::repeat_n(backslash, run).chain([quote, space]));
    }
    line.pop();
    line.push(0);
    line
}
