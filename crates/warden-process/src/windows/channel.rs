//! The worker's end of its connection to the engine, and the thread that stands in for signals.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::windows::io::{FromRawHandle, OwnedHandle, RawHandle};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH,
    EXCEPTION_POINTERS, RaiseException, RemoveVectoredExceptionHandler,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::{s, w};

use super::check;

/// The reading half of the connection between the engine and a worker.
pub type ChannelReader = PipeReader;
/// The writing half of the connection between the engine and a worker.
pub type ChannelWriter = PipeWriter;

/// The byte on the signal pipe that asks a worker for its stacks.
pub(super) const DUMP: u8 = b'd';
/// The byte on the signal pipe that asks a worker to stop its test.
pub(super) const INTERRUPT: u8 = b'i';

/// An exception code of the range set aside for applications: "WRD".
const DUMP_EXCEPTION: u32 = 0xE057_5244;
const SIGINT: i32 = 2;

/// A worker's connection to the engine.
pub struct Channel {
    reader: PipeReader,
    writer: PipeWriter,
}

impl Channel {
    /// Opens the address that [`crate::Spawner::start`] appended to the worker's arguments.
    pub fn open(address: &str) -> io::Result<Self> {
        let mut numbers = address.split(',');
        let mut next = || -> io::Result<OwnedHandle> {
            let number: usize = numbers.next().unwrap_or("").parse().map_err(io::Error::other)?;
            // SAFETY: the controller let this process inherit the handle for this call alone.
            unsafe {
                check(SetHandleInformation(number as RawHandle, HANDLE_FLAG_INHERIT, 0))?;
                Ok(OwnedHandle::from_raw_handle(number as RawHandle))
            }
        };
        let channel = Self { reader: next()?.into(), writer: next()?.into() };
        pass_ctrl_c_to_children();
        let mut signal_pipe = PipeReader::from(next()?);
        std::thread::Builder::new().spawn(move || {
            let mut signal = [0];
            while signal_pipe.read_exact(&mut signal).is_ok() {
                if signal == [DUMP] { dump_stacks() } else { interrupt() }
            }
        })?;
        Ok(channel)
    }

    pub fn reader(&self) -> &ChannelReader {
        &self.reader
    }

    pub fn writer(&self) -> &ChannelWriter {
        &self.writer
    }
}

/// Ignores Ctrl-C in the worker alone. A new process group ignores Ctrl-C through a flag that
/// children inherit, so the flag is replaced by a handler, which they do not inherit.
fn pass_ctrl_c_to_children() {
    unsafe extern "system" fn ignore_ctrl_c(event: u32) -> i32 {
        (event == CTRL_C_EVENT).into()
    }
    // SAFETY: plain calls, and the handler lives as long as the process.
    unsafe {
        SetConsoleCtrlHandler(Some(ignore_ctrl_c), 1);
        SetConsoleCtrlHandler(None, 0);
    }
}

/// Makes Python's faulthandler, if enabled, write every thread's stack without needing the GIL.
///
/// faulthandler does that on any exception, and passes the exception on. This function raises an
/// exception, and dismisses it in a handler that comes after faulthandler's.
pub fn dump_stacks() {
    unsafe extern "system" fn dismiss(exception: *mut EXCEPTION_POINTERS) -> i32 {
        // SAFETY: the system passes valid pointers.
        let code = unsafe { (*(*exception).ExceptionRecord).ExceptionCode } as u32;
        if code == DUMP_EXCEPTION {
            EXCEPTION_CONTINUE_EXECUTION
        } else {
            EXCEPTION_CONTINUE_SEARCH
        }
    }
    // SAFETY: the exception is raised only while its handler is installed.
    unsafe {
        let handler = AddVectoredExceptionHandler(0, Some(dismiss));
        if !handler.is_null() {
            RaiseException(DUMP_EXCEPTION, 0, 0, std::ptr::null());
            RemoveVectoredExceptionHandler(handler);
        }
    }
}

/// Raises SIGINT, the only signal that wakes a sleeping main thread. The signal must be raised in
/// the C runtime that Python uses.
fn interrupt() {
    // SAFETY: `raise` has this signature, and Python keeps the library loaded.
    unsafe {
        if let Some(raise) = GetProcAddress(GetModuleHandleW(w!("ucrtbase.dll")), s!("raise")) {
            let raise: unsafe extern "C" fn(i32) -> i32 = std::mem::transmute(raise);
            raise(SIGINT);
        }
    }
}
