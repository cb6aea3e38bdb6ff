//! Reading the files in which a worker keeps its stacks, output and log records.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use warden_protocol::loss::Evidence;
use warden_protocol::{Payload, WorkerId};

/// Of a longer text, only the start and the end are kept.
const MAX_BYTES: u64 = 4 << 20;

/// The path of one of a worker's files. `kind` is, for example, `input` or `stacks`.
pub fn worker_file(run_folder: &Path, worker: WorkerId, kind: &str) -> PathBuf {
    run_folder.join(format!("{worker}.{kind}"))
}

/// A file's bytes, without reading the middle of one that is over the limit.
pub fn read_capped(mut file: &File) -> io::Result<Vec<u8>> {
    let size = file.seek(SeekFrom::End(0))?;
    let mut bytes = Vec::new();
    if size == 0 {
        return Ok(bytes);
    }
    file.rewind()?;
    if size <= MAX_BYTES {
        file.take(size).read_to_end(&mut bytes)?;
        return Ok(bytes);
    }
    let half = MAX_BYTES / 2;
    file.take(half).read_to_end(&mut bytes)?;
    bytes.extend(format!("\n[warden: {} bytes cut here]\n", grouped(size - MAX_BYTES)).bytes());
    file.seek(SeekFrom::Start(size - half))?;
    file.take(half).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The number with commas between its thousands.
fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// A worker that died early may lack its files, which then count as empty.
fn read(run_folder: &Path, worker: WorkerId, kind: &str) -> Payload {
    let file = File::open(worker_file(run_folder, worker, kind));
    Payload(file.and_then(|file| read_capped(&file)).unwrap_or_default())
}

pub(crate) fn has_stacks(run_folder: &Path, worker: WorkerId) -> bool {
    worker_file(run_folder, worker, "stacks").metadata().is_ok_and(|file| file.len() > 0)
}

/// Writes, in the place of a worker's stacks, why the worker was not asked for them.
pub(crate) fn note_sleep(run_folder: &Path, worker: WorkerId) {
    let note =
        "No stack: the test sleeps in native code, and asking for its stack would wake it.\n";
    let _ = std::fs::write(worker_file(run_folder, worker, "stacks"), note);
}

/// The stacks that the worker has written. The file is emptied, so that each dump is read once.
pub(crate) fn take_stacks(run_folder: &Path, worker: WorkerId) -> Payload {
    let stacks = read(run_folder, worker, "stacks");
    let file = File::options().write(true).open(worker_file(run_folder, worker, "stacks"));
    let _ = file.and_then(|file| file.set_len(0));
    stacks
}

/// The output stays in its files, because it belongs in the running test's report as well.
pub(crate) fn collect(run_folder: &Path, worker: WorkerId, with_stacks: bool) -> Evidence {
    Evidence {
        stacks: if with_stacks { take_stacks(run_folder, worker) } else { Payload::default() },
        stdout: read(run_folder, worker, "stdout"),
        stderr: read(run_folder, worker, "stderr"),
        log: read(run_folder, worker, "log"),
    }
}
