//! Gives a new Python process the hash secret that another had.
//!
//! Without `PYTHONHASHSEED`, Python draws its secret with `getrandom`, and no seed leads to the same
//! one. So a helper traces the process's start, replaces the bytes that this call returns, and leaves.

use std::io::{self, Read, Write};

use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

pub type HashSecret = [u8; 24];

/// Python asks for its secret within its first few hundred system calls.
const MOST_STOPS: usize = 20_000;
/// Newer C libraries ask for a key of this size, and then make random bytes without the kernel.
const KEY_BYTES: u64 = 32;

/// This process's secret. `None` if the interpreter does not export it.
pub fn hash_secret() -> Option<HashSecret> {
    // SAFETY: the symbol is a union of this size, which does not change after Python's start.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"_Py_HashSecret".as_ptr());
        address.cast::<HashSecret>().as_ref().copied()
    }
}

/// The Python that this process executes next gets the secret, if the system allows tracing.
///
/// The process must have one thread.
pub fn give_hash_secret_to_next_program(secret: HashSecret) -> io::Result<()> {
    let target = Pid::this();
    let ((mut from_helper, mut to_target), (mut from_target, mut to_helper)) =
        (io::pipe()?, io::pipe()?);
    // SAFETY: the process has one thread. It forks twice, so that Python has no unknown child.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        drop((to_target, from_target));
        waitpid(child, None)?;
        let mut helper = [0; 4];
        from_helper.read_exact(&mut helper)?;
        // SAFETY: a plain call. It fails harmlessly where the kernel has no such restriction.
        unsafe {
            libc::prctl(libc::PR_SET_PTRACER, libc::c_long::from(i32::from_ne_bytes(helper)))
        };
        to_helper.write_all(&[0])?;
        // The helper closes the pipe once it traces this process, or has failed to.
        return from_helper.read_to_end(&mut Vec::new()).map(drop);
    }
    // SAFETY: the same.
    if let Ok(ForkResult::Child) = unsafe { fork() } {
        drop((from_helper, to_helper));
        let options = Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACEEXEC;
        let is_tracing = to_target.write_all(&Pid::this().as_raw().to_ne_bytes()).is_ok()
            && from_target.read_exact(&mut [0]).is_ok()
            && ptrace::seize(target, options).is_ok();
        drop(to_target);
        if is_tracing {
            let _ = replace_secret(target, secret);
        }
    }
    // SAFETY: a plain call. The kernel detaches from the target, which goes on.
    unsafe { libc::_exit(0) }
}

fn replace_secret(target: Pid, secret: HashSecret) -> nix::Result<()> {
    // The buffer and length of the `getrandom` call in progress.
    let mut call = None;
    for _ in 0..MOST_STOPS {
        let signal = match waitpid(target, None)? {
            WaitStatus::Stopped(_, signal) => Some(signal),
            WaitStatus::PtraceEvent(..) => None,
            WaitStatus::PtraceSyscall(_) => {
                match std::mem::replace(&mut call, entered_getrandom(target)?) {
                    Some((buffer, length)) if length == secret.len() as u64 => {
                        return write_memory(target, buffer, &secret);
                    }
                    Some((_, KEY_BYTES)) => fail_call(target)?,
                    _ => {}
                }
                None
            }
            _ => break,
        };
        ptrace::syscall(target, signal)?;
    }
    Ok(())
}

fn entered_getrandom(target: Pid) -> nix::Result<Option<(u64, u64)>> {
    let info = ptrace::syscall_info(target)?;
    if info.op != libc::PTRACE_SYSCALL_INFO_ENTRY {
        return Ok(None);
    }
    // SAFETY: `op` says which member of the union is set.
    let entry = unsafe { info.u.entry };
    Ok((entry.nr == libc::SYS_getrandom as u64).then_some((entry.args[0], entry.args[1])))
}

fn write_memory(target: Pid, address: u64, bytes: &[u8]) -> nix::Result<()> {
    for (at, word) in (address..).step_by(8).zip(bytes.as_chunks().0) {
        ptrace::write(target, at as ptrace::AddressType, i64::from_ne_bytes(*word))?;
    }
    Ok(())
}

/// Without its key, the C library passes Python's own call on to the kernel.
fn fail_call(target: Pid) -> nix::Result<()> {
    let mut registers = ptrace::getregs(target)?;
    #[cfg(target_arch = "x86_64")]
    let result = &mut registers.rax;
    #[cfg(target_arch = "aarch64")]
    let result = &mut registers.regs[0];
    *result = i64::from(-libc::EAGAIN) as u64;
    ptrace::setregs(target, registers)
}
