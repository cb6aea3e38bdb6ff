//! Blocks all signals in a keeper, and restores them in the workers that the keeper forks.

use std::io;

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};

/// The signal mask and SIGCHLD action that the process had before it became a keeper.
#[derive(Clone, Copy)]
pub(super) struct SignalState {
    mask: SigSet,
    on_child: libc::sigaction,
}

impl SignalState {
    /// Saves the state, blocks every signal, and resets SIGCHLD.
    pub fn take() -> io::Result<Self> {
        // Only SIGKILL may end a keeper before its tree is gone.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: reading an action and setting the default one install no handler. With SIGCHLD
        // ignored, children would be reaped unseen and their pids reused.
        unsafe {
            let mut on_child = std::mem::zeroed();
            libc::sigaction(libc::SIGCHLD, std::ptr::null(), &raw mut on_child);
            signal(Signal::SIGCHLD, SigHandler::SigDfl)?;
            Ok(Self { mask, on_child })
        }
    }

    /// Puts the saved state back.
    pub fn restore(&self) -> io::Result<()> {
        // SAFETY: the same action was installed in this process before.
        unsafe { libc::sigaction(libc::SIGCHLD, &raw const self.on_child, std::ptr::null_mut()) };
        Ok(self.mask.thread_set_mask()?)
    }
}
