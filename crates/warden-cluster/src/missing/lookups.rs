//! On a node: what the tests have looked for in vain.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::files::name::Name;
use crate::missing::lookup_log::{MODULE, PATH, WITHHELD};
use crate::missing::placeholders::Placeholders;
use crate::wire::Lookup;

const POLL: Duration = Duration::from_millis(10);

/// Joins the system's reports with those that the workers append to a log.
pub(crate) struct Lookups {
    placeholders: Arc<Mutex<Placeholders>>,
    /// The file of the workers' `LookupLog`.
    log: File,
    unparsed: Vec<u8>,
}

impl Lookups {
    pub fn new(placeholders: Arc<Mutex<Placeholders>>, log: &Path) -> io::Result<Self> {
        let polled = Arc::downgrade(&placeholders);
        thread::spawn(move || {
            while let Some(placeholders) = polled.upgrade() {
                placeholders.lock().expect("no thread has panicked").poll();
                thread::sleep(POLL);
            }
        });
        Ok(Self { placeholders, log: File::open(log)?, unparsed: Vec::new() })
    }

    /// Every lookup that was made before this call and has not been taken.
    pub fn take(&mut self) -> Vec<Lookup> {
        let mut lookups = self.placeholders.lock().expect("no thread has panicked").take_reads();
        if self.log.read_to_end(&mut self.unparsed).is_err() {
            lookups.push(Lookup::Unknown);
        }
        let whole = self.unparsed.iter().rposition(|&byte| byte == 0).map_or(0, |last| last + 1);
        for record in self.unparsed.drain(..whole).as_slice().split(|&byte| byte == 0) {
            let Some((kind, name)) = record.split_first() else { continue };
            lookups.push(match *kind {
                WITHHELD => Lookup::Withheld(Name(name.into())),
                PATH => Lookup::Path(name.into()),
                MODULE => Lookup::Module(String::from_utf8_lossy(name).into_owned()),
                _ => Lookup::Unknown,
            });
        }
        lookups
    }
}
