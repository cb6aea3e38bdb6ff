//! Folders and files that only their owner, administrators and the system can open.

use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{HandleOrInvalid, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::{
    CreateDirectoryW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE, OPEN_ALWAYS,
};
use windows_sys::core::PCWSTR;
use windows_sys::w;

use super::check;

/// Inherits nothing, and gives all rights to the system, administrators and the owner. Python's
/// `tempfile.mkdtemp` sets the same list.
const ACCESS_LIST: PCWSTR = w!("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;OW)");

/// Creates one folder. Fails if `path` exists.
pub fn create_folder(path: &Path) -> io::Result<()> {
    // SAFETY: `with_access_list` passes valid pointers.
    with_access_list(path, |name, access| check(unsafe { CreateDirectoryW(name, access) }))
}

/// Opens a file for writing at its start, and creates it if it is missing.
///
/// A file that exists keeps its content and its access list.
pub fn open_file(path: &Path) -> io::Result<File> {
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    with_access_list(path, |name, access| {
        // SAFETY: `with_access_list` passes valid pointers, and nothing else owns the new handle.
        let handle = unsafe {
            let (mode, flags) = (OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL);
            let raw = CreateFileW(name, GENERIC_WRITE, sharing, access, mode, flags, null_mut());
            HandleOrInvalid::from_raw_handle(raw)
        };
        OwnedHandle::try_from(handle).map(File::from).map_err(|_| io::Error::last_os_error())
    })
}

/// Calls `create` with `path` as a wide string, and with [`ACCESS_LIST`].
fn with_access_list<T>(
    path: &Path,
    create: impl FnOnce(PCWSTR, *const SECURITY_ATTRIBUTES) -> io::Result<T>,
) -> io::Result<T> {
    let name: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
    let mut access = SECURITY_ATTRIBUTES { nLength: length, ..Default::default() };
    // SAFETY: the call allocates the descriptor, which is freed after its only use.
    unsafe {
        check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            ACCESS_LIST,
            SDDL_REVISION_1,
            &raw mut access.lpSecurityDescriptor,
            null_mut(),
        ))?;
        let created = create(name.as_ptr(), &raw const access);
        LocalFree(access.lpSecurityDescriptor);
        created
    }
}
