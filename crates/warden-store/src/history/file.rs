//! The history file. `docs/scheduling.md` describes its format.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, params};
use warden_core::record::{KEPT, Outcome, Sample};
use warden_core::resources::memory::MEBIBYTE;

/// "WRDN": marks the file as ours.
const APPLICATION_ID: i32 = 0x5752_444E;
const VERSION: i32 = 1;

/// Another run holds the lock for about a second for each 200,000 tests that it saves.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
/// A table keeps this many rows. Beyond that, the rows that were seen longest ago are deleted.
const ROWS: usize = 100_000;
/// A table has room for this many of the largest run so far, if that is more than [`ROWS`].
const LARGEST_RUNS: usize = 2;
const LONGEST_KEY: usize = 300;
/// An outcome's letter, then seconds as a little-endian `f32`.
const SAMPLE_BYTES: usize = 5;
/// Mebibytes as a little-endian `u32`.
const PEAK_BYTES: usize = 4;
const KEPT_PEAKS: usize = 5;
const TABLES: [&str; 3] = ["tests", "fixtures", "peaks"];

/// Why a history file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is another program's database")]
    Foreign,
    #[error("its format, version {0}, is newer than this pytest-warden")]
    Newer(i32),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether the error will recur in every later run.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Foreign | Self::Newer(_)) || self.is_damaged()
    }

    /// Whether the file is not a valid database, or its tables have unexpected columns.
    pub fn is_damaged(&self) -> bool {
        use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
        use rusqlite::Error::{InvalidColumnType, SqlInputError, SqliteFailure};
        match self {
            // SQLite's generic error is the one for a missing column.
            Self::Sqlite(SqliteFailure(error, _) | SqlInputError { error, .. }) => {
                matches!(error.code, NotADatabase | DatabaseCorrupt | Unknown)
            }
            Self::Sqlite(InvalidColumnType(..)) => true,
            _ => false,
        }
    }
}

/// The encoded samples for each key.
type Table = HashMap<Vec<u8>, Vec<u8>>;

/// The contents of a history file.
#[derive(Debug, Default)]
pub struct History {
    tests: Table,
    fixtures: Table,
    peaks: Table,
}

impl History {
    /// A test's samples, newest first.
    pub fn test(&self, id: &[u8]) -> Vec<Sample> {
        samples(&self.tests, id)
    }

    /// The largest of a test's recent peaks in bytes, if it has taken any memory to speak of.
    pub fn peak(&self, id: &[u8]) -> Option<u64> {
        let peaks = self.peaks.get(&*key(id))?.as_chunks::<PEAK_BYTES>().0;
        let largest = peaks.iter().map(|&bytes| u32::from_le_bytes(bytes)).max()?;
        (largest > 0).then_some(u64::from(largest) * MEBIBYTE)
    }

    /// The samples of a fixture's set-up, newest first.
    pub fn fixture(&self, definition: &str) -> Vec<Sample> {
        samples(&self.fixtures, definition.as_bytes())
    }
}

/// Decodes the samples for an id, and leaves out invalid ones.
fn samples(table: &Table, id: &[u8]) -> Vec<Sample> {
    let bytes = table.get(&*key(id)).map_or(&[][..], Vec::as_slice);
    let sample = |&[letter, ref seconds @ ..]: &[u8; SAMPLE_BYTES]| {
        let outcome = Outcome::from_letter(letter)?;
        let seconds = f32::from_le_bytes(*seconds);
        (seconds.is_finite() && seconds >= 0.0).then_some(Sample { outcome, seconds })
    };
    bytes.as_chunks().0.iter().filter_map(sample).collect()
}

/// The key for an id. An id can be of any length, so a long one is cut and gets a checksum.
fn key(id: &[u8]) -> Cow<'_, [u8]> {
    if id.len() <= LONGEST_KEY {
        return id.into();
    }
    let checksum = format!("#{:08x}", crc32fast::hash(id));
    [&id[..LONGEST_KEY], checksum.as_bytes()].concat().into()
}

/// The samples that one run adds to the history, each with its id.
#[derive(Debug, Default)]
pub struct Results {
    pub tests: Vec<(Vec<u8>, Sample)>,
    pub fixtures: Vec<(Vec<u8>, Sample)>,
    /// The bytes that tests took at their peaks.
    pub peaks: Vec<(Vec<u8>, u64)>,
}

/// An open history file.
pub struct Store(Connection);

impl Store {
    /// Creates the file, and a folder for it that git ignores, if they are missing.
    pub fn open(path: &Path) -> Result<Self, Error> {
        path.parent().map(crate::state_folder::create).transpose()?;
        let connection = Connection::open(path)?;
        connection.busy_timeout(LOCK_TIMEOUT)?;
        Ok(Self(connection))
    }

    pub fn load(&self) -> Result<History, Error> {
        let transaction = self.0.unchecked_transaction()?;
        if is_new(&transaction)? {
            return Ok(History::default());
        }
        let [tests, fixtures, peaks] = TABLES.map(|table| -> rusqlite::Result<Table> {
            if !transaction.table_exists(None, table)? {
                return Ok(Table::new());
            }
            let mut rows = transaction.prepare(&format!("SELECT id, samples FROM {table}"))?;
            rows.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
        });
        Ok(History { tests: tests?, fixtures: fixtures?, peaks: peaks? })
    }

    /// One test's samples, newest first, without loading the others.
    pub fn test(&self, id: &[u8]) -> Result<Vec<Sample>, Error> {
        let mut row = self.0.prepare("SELECT id, samples FROM tests WHERE id = ?1")?;
        let rows = row.query_map([key(id)], |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(samples(&rows.collect::<rusqlite::Result<_>>()?, id))
    }

    /// Adds to what the file holds now, which another run may have changed since it was loaded.
    pub fn save(&mut self, results: Results) -> Result<(), Error> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_new(&transaction)? {
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        create_missing_tables(&transaction)?;
        let largest: i64 = transaction.query_row(
            "UPDATE runs SET largest = max(largest, ?1) RETURNING largest",
            [results.tests.len() as i64],
            |row| row.get(0),
        )?;
        let room = ROWS.max(largest as usize * LARGEST_RUNS);
        for (table, rows) in TABLES.into_iter().zip([results.tests, results.fixtures]) {
            add(&transaction, table, rows, encode_sample, KEPT, room)?;
        }
        let encode_peak = |bytes: u64| (bytes.div_ceil(MEBIBYTE) as u32).to_le_bytes();
        add(&transaction, "peaks", results.peaks, encode_peak, KEPT_PEAKS, room)?;
        Ok(transaction.commit()?)
    }
}

/// Whether the database is empty. Fails for another program's, or for a newer format.
fn is_new(transaction: &Transaction) -> Result<bool, Error> {
    let pragma = |name| transaction.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let count = "SELECT count(*) FROM sqlite_schema";
    let objects: i64 = transaction.query_row(count, [], |row| row.get(0))?;
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, VERSION) => Ok(false),
        (APPLICATION_ID, version) => Err(Error::Newer(version)),
        (0, 0) if objects == 0 => Ok(true),
        _ => Err(Error::Foreign),
    }
}

fn create_missing_tables(transaction: &Transaction) -> rusqlite::Result<()> {
    for table in TABLES {
        transaction.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {table}
             (id BLOB PRIMARY KEY, samples BLOB NOT NULL, seen INTEGER NOT NULL) WITHOUT ROWID"
        ))?;
    }
    transaction.execute_batch(
        "CREATE TABLE IF NOT EXISTS runs (largest INTEGER NOT NULL);
         INSERT INTO runs SELECT 0 WHERE NOT EXISTS (SELECT * FROM runs)",
    )
}

fn encode_sample(sample: Sample) -> [u8; SAMPLE_BYTES] {
    let [a, b, c, d] = sample.seconds.to_le_bytes();
    [sample.outcome.letter(), a, b, c, d]
}

/// Prepends each sample to its row, which keeps `kept`. Then deletes the oldest rows beyond `room`.
fn add<T, const BYTES: usize>(
    transaction: &Transaction,
    table: &str,
    mut rows: Vec<(Vec<u8>, T)>,
    encode: impl Fn(T) -> [u8; BYTES],
    kept: usize,
    room: usize,
) -> rusqlite::Result<()> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    let kept = kept * BYTES;
    let mut upsert = transaction.prepare(&format!(
        "INSERT INTO {table} VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE
         SET samples = substr(CAST(excluded.samples || samples AS BLOB), 1, {kept}), seen = ?3"
    ))?;
    // In key order, each page of the file is visited once. The sort keeps a test's samples in order.
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    for (id, sample) in rows {
        upsert.execute(params![key(&id), encode(sample), now])?;
    }
    let count = format!("SELECT count(*) FROM {table}");
    let excess = transaction.query_row(&count, [], |row| row.get::<_, i64>(0))? - room as i64;
    if excess > 0 {
        let oldest = format!("SELECT id FROM {table} ORDER BY seen LIMIT ?1");
        transaction.execute(&format!("DELETE FROM {table} WHERE id IN ({oldest})"), [excess])?;
    }
    Ok(())
}
