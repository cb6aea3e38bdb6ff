//! The file that says which tests have passed, and what each pass relies on.
//!
//! Any change to the stored types needs a new version of [`FORMAT`]. There are no migrations: each pass
//! depends on warden's own files, so a record has no valid pass after an upgrade.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::fact::{Fact, Role};
use crate::inputs::Digests;
use crate::outline::Outline;
use crate::place::Place;
use crate::plan::Collected;
use crate::stored::{Error, Format};
use crate::{Map, Modules, Numbered, Set, number};

const FORMAT: Format = Format { magic: b"pytest-warden dependencies\n", version: 2 };
/// Older passes serve a revert, or another branch.
pub const PASSES_PER_TEST: usize = 4;
const SNAPSHOTS: usize = 32;
pub const LISTINGS: usize = 4;
/// A test is forgotten once no run has collected it for this long.
const DAYS_KEPT: u32 = 30;

/// The project's source at one time: each file's role, and the digest of its contents.
pub type Snapshot = BTreeMap<Place, (Role, u64)>;

/// How the process in which a test passed was set up.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Session {
    pub options: u64,
    /// The digests of [`Collected::imports`], and then of those that came during the tests.
    pub imports: Vec<u64>,
    pub imports_at_collection: usize,
    pub modules: Modules,
}

/// Everything that must be unchanged. Each number is a position in a table of the [`Record`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Basis {
    pub snapshot: u32,
    pub session: u32,
    pub group: u32,
}

/// One pass of a test.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pass {
    pub basis: Basis,
    pub signature: u64,
    pub seconds: f32,
}

/// What is known of a test.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Test {
    /// Newest first. Empty if the test did not pass when it last ran.
    pub passes: Vec<Pass>,
    /// When it was last collected, in days since 1970.
    pub day: u32,
}

/// The tests that a command line has collected, so that the next run need not import them all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub command: u64,
    pub basis: Basis,
    pub collected: Collected,
    /// The test modules whose import does nothing for other tests.
    pub independent: Vec<Place>,
}

/// The contents of the file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// By the digest of the source.
    pub outlines: Map<u64, Outline>,
    pub snapshots: Numbered<Snapshot>,
    pub sessions: Numbered<Session>,
    pub facts: Numbered<Fact>,
    /// The facts of one scope, such as a test or a fixture.
    pub sets: Numbered<Vec<u32>>,
    /// The sets that a test relies on. The first is the session's.
    pub groups: Numbered<Vec<u32>>,
    pub tests: Map<u64, Test>,
    /// Newest first.
    pub listings: Vec<Listing>,
    pub digests: Digests,
}

impl Record {
    /// Returns the record and its checksum, or `None` if there is no file.
    pub fn read(path: &Path) -> Result<Option<(Self, u64)>, Error> {
        FORMAT.read(path)
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        FORMAT.write(path, self)
    }

    /// Drops old tests, the least used snapshots other than `current`, and what only they need.
    pub fn pruned(mut self, today: u32, current: u32) -> Self {
        self.tests.retain(|_, test| test.day + DAYS_KEPT >= today);
        let mut uses = vec![0_usize; self.snapshots.len()];
        for pass in self.tests.values().flat_map(|test| &test.passes) {
            uses[pass.basis.snapshot as usize] += 1;
        }
        let mut by_use: Vec<u32> = (0..uses.len() as u32).collect();
        by_use.sort_by_key(|&it| (it == current, uses[it as usize]));
        let kept: Set<u32> = by_use.into_iter().rev().take(SNAPSHOTS).collect();

        let (mut tests, mut listings) =
            (std::mem::take(&mut self.tests), self.listings.split_off(0));
        let mut copy = Copy { from: &self, to: Self::default(), numbers: Default::default() };
        tests.retain(|_, Test { passes, .. }| {
            let has_failed = passes.is_empty();
            passes.retain(|pass| kept.contains(&pass.basis.snapshot));
            for pass in &mut *passes {
                pass.basis = copy.basis(pass.basis);
            }
            has_failed || !passes.is_empty()
        });
        for listing in &mut listings {
            listing.basis = copy.basis(listing.basis);
        }
        let mut pruned = Self { tests, listings, ..copy.to };

        let sources = || pruned.snapshots.iter().flatten();
        let digests: Set<u64> = sources().map(|(_, &(_, digest))| digest).collect();
        let inputs = pruned.facts.iter().filter_map(|fact| match fact {
            Fact::Input(input, _) => input.place(),
            _ => None,
        });
        let places: Set<&Place> = inputs.chain(sources().map(|(place, _)| place)).collect();
        self.outlines.retain(|digest, _| digests.contains(digest));
        self.digests.retain(|place, _| places.contains(place));
        (pruned.outlines, pruned.digests) = (self.outlines, self.digests);
        pruned
    }
}

/// Copies what is still in use into new tables.
struct Copy<'a> {
    from: &'a Record,
    to: Record,
    /// The new numbers of snapshots, sessions, groups, sets and facts, by their old ones.
    numbers: [Map<u32, u32>; 5],
}

impl Copy<'_> {
    fn once(&mut self, table: usize, old: u32, copy: impl FnOnce(&mut Self, usize) -> u32) -> u32 {
        if let Some(&new) = self.numbers[table].get(&old) {
            return new;
        }
        let new = copy(self, old as usize);
        *self.numbers[table].entry(old).or_insert(new)
    }

    fn basis(&mut self, Basis { snapshot, session, group }: Basis) -> Basis {
        let from = self.from;
        Basis {
            snapshot: self.once(0, snapshot, |it, at| {
                number(&mut it.to.snapshots, from.snapshots[at].clone())
            }),
            session: self
                .once(1, session, |it, at| number(&mut it.to.sessions, from.sessions[at].clone())),
            group: self.once(2, group, |it, at| {
                let sets = from.groups[at].iter().map(|&set| it.set(set)).collect();
                number(&mut it.to.groups, sets)
            }),
        }
    }

    fn set(&mut self, set: u32) -> u32 {
        let from = self.from;
        self.once(3, set, |it, at| {
            let copy = |it: &mut Self, at: usize| number(&mut it.to.facts, from.facts[at].clone());
            let mut facts: Vec<_> =
                from.sets[at].iter().map(|&fact| it.once(4, fact, copy)).collect();
            facts.sort_unstable();
            number(&mut it.to.sets, facts)
        })
    }
}
