//! Running a controller in a supervised process tree, and connecting it to its host.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use warden_host::SupervisedChild;
use warden_process::{Channel, Exit, Spawner};

use crate::arguments::ProgramArgument;

/// pytest's exit code for an internal error, which stands for any end without a code.
const NO_CODE: i32 = 3;
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

/// Stays open for as long as the process lives.
static TO_HOST: Mutex<Option<Channel>> = Mutex::new(None);

pub fn exit_code(exit: &Exit) -> i32 {
    if let Exit::Code(code) = exit { *code } else { NO_CODE }
}

#[pyfunction]
pub fn connect_to_host(address: &str) -> PyResult<()> {
    *TO_HOST.lock().expect("no holder panics") = Some(Channel::open(address)?);
    Ok(())
}

#[cfg(unix)]
#[pyfunction]
pub fn serve_forks(py: Python) -> PyResult<String> {
    use std::io::{BufRead, BufReader};

    let channel = TO_HOST.lock().expect("no holder panics").take().expect("connected to a host");
    crate::interpreter::before_fork(py);
    let channel = warden_process::serve_as_template(channel);
    crate::interpreter::after_fork_in_child(py);
    let mut line = String::new();
    BufReader::new(channel.reader()).read_line(&mut line)?;
    *TO_HOST.lock().expect("no holder panics") = Some(channel);
    Ok(line)
}

#[pyfunction]
pub fn run_hosted(
    py: Python,
    root_keeper: ProgramArgument,
    program: ProgramArgument,
) -> PyResult<(i32, String)> {
    let spawner = Spawner::spawn(&root_keeper.into())?;
    let ((output, outputs), (exit, exits)) = (mpsc::channel(), mpsc::channel());
    let keep = move |bytes: &[u8]| drop(output.send(bytes.to_vec()));
    let started = spawner.start(Some(&program.into()))?;
    let child = SupervisedChild::monitor(started, keep, move |how| drop(exit.send(how)))?;
    while !child.exits_within(SIGNAL_CHECK) {
        if py.check_signals().is_err() {
            child.interrupt();
        }
    }
    let output: Vec<u8> = outputs.try_iter().flatten().collect();
    let code = exits.recv().as_ref().map_or(NO_CODE, exit_code);
    Ok((code, String::from_utf8_lossy(&output).into_owned()))
}
