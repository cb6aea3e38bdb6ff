//! The owner of a TCP socket: the user of the process that the system's TCP table names.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::windows::io::{AsRawHandle, FromRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, FILETIME, NO_ERROR};
use windows_sys::Win32::NetworkManagement::IpHelper::{
    GetExtendedTcpTable, MIB_TCPROW_OWNER_MODULE, MIB_TCPTABLE_OWNER_MODULE,
    TCP_TABLE_OWNER_MODULE_CONNECTIONS,
};
use windows_sys::Win32::Security::{
    EqualSid, GetTokenInformation, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessTimes, OpenProcess, OpenProcessToken,
    PROCESS_QUERY_LIMITED_INFORMATION,
};

use super::check;
use super::job::ticks;
use crate::SocketOwner;

const AF_INET: u32 = 2;

/// Who owns the socket at `local` that is connected to `remote`.
///
/// Windows may refuse to open another user's process, whose socket is then [`SocketOwner::Unknown`].
pub fn socket_owner(local: SocketAddr, remote: SocketAddr) -> SocketOwner {
    let process = find_row(local, remote).and_then(|row| open_creator(&row));
    match process.map(|process| has_our_user(&process)) {
        Some(Ok(true)) => SocketOwner::OwnUser,
        Some(Ok(false)) => SocketOwner::OtherUser,
        Some(Err(_)) | None => SocketOwner::Unknown,
    }
}

fn find_row(local: SocketAddr, remote: SocketAddr) -> Option<MIB_TCPROW_OWNER_MODULE> {
    // Words, because the table must be aligned.
    let mut buffer = vec![0_u64; 1024];
    loop {
        let mut bytes = size_of_val(&*buffer) as u32;
        let (table, class) = (buffer.as_mut_ptr().cast(), TCP_TABLE_OWNER_MODULE_CONNECTIONS);
        // SAFETY: the buffer has the size that the call is given.
        match unsafe { GetExtendedTcpTable(table, &raw mut bytes, 0, AF_INET, class, 0) } {
            NO_ERROR => break,
            ERROR_INSUFFICIENT_BUFFER => buffer.resize(2 * bytes as usize / size_of::<u64>(), 0),
            _ => return None,
        }
    }
    // SAFETY: the call has written a table with that many rows.
    let rows: &[MIB_TCPROW_OWNER_MODULE] = unsafe {
        let table = buffer.as_ptr().cast::<MIB_TCPTABLE_OWNER_MODULE>();
        let first = (&raw const (*table).table).cast();
        std::slice::from_raw_parts(first, (*table).dwNumEntries as usize)
    };
    let address = |ip: u32, port: u32| {
        SocketAddr::from((Ipv4Addr::from(u32::from_be(ip)), u16::from_be(port as u16)))
    };
    rows.iter().copied().find(|row| {
        address(row.dwLocalAddr, row.dwLocalPort) == local
            && address(row.dwRemoteAddr, row.dwRemotePort) == remote
    })
}

/// The process that made the socket. `None` if that process has ended, even if its id is reused.
fn open_creator(row: &MIB_TCPROW_OWNER_MODULE) -> Option<OwnedHandle> {
    let mut times = [FILETIME::default(); 4];
    let [started, ended, kernel, user] = &mut times;
    // SAFETY: nothing else owns the new handle, and the second call fills in the times.
    let process = unsafe {
        let raw = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, row.dwOwningPid);
        let process = OwnedHandle::try_from(HandleOrNull::from_raw_handle(raw)).ok()?;
        check(GetProcessTimes(raw, started, ended, kernel, user)).ok()?;
        process
    };
    // Wine gives sockets no time.
    (row.liCreateTimestamp == 0 || ticks(*started) <= row.liCreateTimestamp as u64)
        .then_some(process)
}

fn has_our_user(process: &OwnedHandle) -> io::Result<bool> {
    // Room for a `TOKEN_USER`, and for the longest identifier that it can point to.
    let (mut theirs, mut ours) = ([0_u64; 16], [0_u64; 16]);
    // SAFETY: the handles are valid, and each identifier lies in a buffer that outlives its use.
    unsafe {
        let theirs = read_user(process.as_raw_handle(), &mut theirs)?;
        let ours = read_user(GetCurrentProcess(), &mut ours)?;
        Ok(EqualSid(theirs.User.Sid, ours.User.Sid) != 0)
    }
}

/// # Safety
///
/// `process` must be a valid handle.
unsafe fn read_user(process: RawHandle, buffer: &mut [u64; 16]) -> io::Result<&TOKEN_USER> {
    let (mut raw, mut bytes) = (null_mut(), size_of_val(buffer) as u32);
    // SAFETY: nothing else owns the new handle, and the buffer has the size that the call is given.
    unsafe {
        check(OpenProcessToken(process, TOKEN_QUERY, &raw mut raw))?;
        let _token = OwnedHandle::from_raw_handle(raw);
        let user = buffer.as_mut_ptr();
        check(GetTokenInformation(raw, TokenUser, user.cast(), bytes, &raw mut bytes))?;
        Ok(&*user.cast())
    }
}
