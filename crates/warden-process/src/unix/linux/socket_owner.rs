//! The owner of a TCP socket, from the kernel's tables in `/proc/net`.

use std::net::SocketAddr;

use nix::unistd::{Uid, geteuid};
use procfs::net::{TcpNetEntry, tcp, tcp6};

use crate::SocketOwner;

/// A table is read in pieces, so a row can be missed while other sockets close.
const READS: usize = 3;

/// Who owns the socket at `local` that is connected to `remote`.
pub fn socket_owner(local: SocketAddr, remote: SocketAddr) -> SocketOwner {
    // An IPv6 socket can connect to an IPv4 address, which its row shows in the mapped form.
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let is_wanted = |row: &TcpNetEntry| {
        (plain(row.local_address), plain(row.remote_address)) == (local, remote)
    };
    let mut rows =
        [tcp, tcp6].repeat(READS).into_iter().flat_map(|read| read().unwrap_or_default());
    match rows.find(is_wanted) {
        // A closed socket has no inode, and can be listed as root's whoever opened it.
        None | Some(TcpNetEntry { inode: 0, .. }) => SocketOwner::Unknown,
        Some(row) => match Uid::from_raw(row.uid) {
            user if user == geteuid() || user.is_root() => SocketOwner::OwnUser,
            _ => SocketOwner::OtherUser,
        },
    }
}
