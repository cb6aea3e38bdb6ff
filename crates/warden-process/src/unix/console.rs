//! Giving a worker standard streams that behave as the controller's do.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

/// What a worker gets of the controller's standard streams. The default is nothing.
#[derive(Debug, Default)]
pub struct Console {
    pub(super) stdin: Option<OwnedFd>,
    /// The size of the terminal, for each of standard output and error that is one.
    pub(super) terminals: [Option<Winsize>; 2],
}

impl Console {
    /// Records this process's standard streams in their present state.
    pub fn current() -> Self {
        Self {
            stdin: io::stdin().as_fd().try_clone_to_owned().ok(),
            terminals: [io::stdout().as_fd(), io::stderr().as_fd()].map(terminal_size),
        }
    }
}

fn terminal_size(stream: BorrowedFd) -> Option<Winsize> {
    let mut size = Winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the call fills in `size`.
    (unsafe { libc::ioctl(stream.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) } == 0)
        .then_some(size)
}

/// The reading and writing ends for a worker's output: a pseudo-terminal of the given size, or a
/// pipe if there is no size.
pub(super) fn output(terminal: Option<Winsize>) -> io::Result<(PipeReader, OwnedFd)> {
    let Some(size) = terminal else {
        return io::pipe().map(|(reader, writer)| (reader, writer.into()));
    };
    let pair = openpty(&size, None)?;
    // The controller's own terminal translates line ends, so the worker's must not.
    let mut modes = tcgetattr(&pair.slave)?;
    cfmakeraw(&mut modes);
    tcsetattr(&pair.slave, SetArg::TCSANOW, &modes)?;
    for end in [&pair.master, &pair.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((pair.master.into(), pair.slave))
}
