//! A run's events in a file, as JSON on each line. `docs/events.md` describes the format.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use warden_protocol::event::Event;

const FORMAT: &str = "pytest-warden events";
const VERSION: u32 = 1;
/// A file of another kind may have no line break at all.
const LONGEST_HEADER: u64 = 1 << 16;

/// The first line.
#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

/// Why an event log cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not an event log of pytest-warden")]
    Foreign,
    #[error("its format, version {0}, is newer than this pytest-warden")]
    Newer(u32),
    #[error("line {0} is damaged: {1}")]
    Damaged(usize, serde_json::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Writes an event log.
pub struct Writer(BufWriter<File>);

impl Writer {
    /// The file is private, because reports hold output and can hold locals.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = warden_process::private::open_file(path)?;
        if file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        let mut writer = Self(BufWriter::new(file));
        writer.write_line(&Header { format: FORMAT.into(), version: VERSION })?;
        writer.flush()?;
        Ok(writer)
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        match event {
            // These are for the engine's own subscribers, and not part of the stored format.
            Event::Timeline(_) | Event::NodeRequest(_) => Ok(()),
            _ => self.write_line(event),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn write_line(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, value)?;
        self.0.write_all(b"\n")
    }
}

/// Reads an event log, one event at a time.
pub struct Reader {
    file: BufReader<File>,
    line_number: usize,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut file = BufReader::new(File::open(path)?);
        let mut line = Vec::new();
        (&mut file).take(LONGEST_HEADER).read_until(b'\n', &mut line)?;
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        match serde_json::from_slice(line) {
            Ok(Header { format, version }) if format == FORMAT && version > VERSION => {
                Err(Error::Newer(version))
            }
            Ok(Header { format, .. }) if format == FORMAT => Ok(Self { file, line_number: 1 }),
            _ => Err(Error::Foreign),
        }
    }

    /// The next event, or `None` at the end of the file.
    pub fn next_event(&mut self) -> Result<Option<Event>, Error> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            self.line_number += 1;
            if self.file.read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
        }
        match serde_json::from_slice(&line) {
            Ok(event) => Ok(Some(event)),
            // A run that was killed may have written only a part of its last line.
            Err(_) if !line.ends_with(b"\n") => Ok(None),
            Err(error) => Err(Error::Damaged(self.line_number, error)),
        }
    }
}
