//! Gathers what each test, fixture and import of one process uses.

mod accesses;
mod code;
mod objects;

use std::path::{Path, PathBuf};
use std::{io, mem};

use fixedbitset::FixedBitSet;
use warden_store::stamp::now;

pub use self::accesses::{Access, Cause};
pub use self::code::{Arguments, Code};
use self::code::{Extent, Loaded, Running};
pub use self::objects::Keepers;
use crate::fact::Fact;
use crate::inputs::Inputs;
use crate::log::{self, Chunk, Scope, Use};
use crate::parsed::ParsedSources;
use crate::place::Place;
use crate::plan::Collected;
use crate::{Map, Numbered, Set, digest, number};

const SESSION: u32 = 0;
const DISCOVERY: u32 = 1;

/// The recorder of one process. Its methods never fail, since they run inside the user's tests.
pub struct Recorder {
    pub inputs: Inputs,
    began: f64,
    pid: u32,
    chunk: Chunk,
    uses: Numbered<Use>,
    /// The uses of each scope so far.
    seen: Vec<FixedBitSet>,
    named_scopes: Map<Scope, u32>,
    /// The test, fixtures and imports that have begun and not ended, innermost last.
    stack: Vec<(u32, Extent)>,
    memoizers: Vec<Running>,
    /// The scope that has made each object since the last test began, by the object's address.
    objects: Map<usize, (u32, Keepers)>,
    /// For each function, the scope in which it last started.
    started_in: Vec<u32>,
    sources: Map<Place, Option<Loaded>>,
    /// Read at the first need. A file is taken out when it is loaded.
    cache: Option<ParsedSources>,
    /// The scope that last made or replaced each path.
    makers: Map<Place, u32>,
    imports: Vec<Place>,
    imported: Set<Place>,
    /// The test module that pytest is importing.
    importing: Option<Place>,
    is_collected: bool,
}

impl Recorder {
    pub fn new(inputs: Inputs) -> Self {
        let pid = std::process::id();
        let mut recorder = Self {
            inputs,
            began: now(),
            pid,
            chunk: Chunk { process: digest(&(pid, now())), ..Chunk::default() },
            uses: Numbered::default(),
            seen: Vec::new(),
            named_scopes: Map::default(),
            stack: Vec::new(),
            memoizers: Vec::new(),
            objects: Map::default(),
            started_in: Vec::new(),
            sources: Map::default(),
            cache: None,
            makers: Map::default(),
            imports: Vec::new(),
            imported: Set::default(),
            importing: None,
            is_collected: false,
        };
        recorder.new_scope(Scope::Session);
        recorder.new_scope(Scope::Discovery);
        recorder
    }

    // Scopes.

    fn new_scope(&mut self, scope: Scope) -> u32 {
        self.chunk.scopes.push(scope);
        self.seen.push(FixedBitSet::new());
        self.seen.len() as u32 - 1
    }

    fn named_scope(&mut self, scope: Scope) -> u32 {
        if let Some(&known) = self.named_scopes.get(&scope) {
            return known;
        }
        let new = self.new_scope(scope.clone());
        *self.named_scopes.entry(scope).or_insert(new)
    }

    fn current(&self) -> u32 {
        self.stack.last().map_or(SESSION, |&(scope, _)| scope)
    }

    /// The scope of the test or fixture that is running, unless an import is running inside it.
    pub fn test(&self) -> Option<u32> {
        self.stack.last().filter(|&&(_, extent)| extent == Extent::Nothing).map(|&(scope, _)| scope)
    }

    /// Whether a function is running whose result a cache can give to any test.
    pub fn is_in_cached_call(&self) -> bool {
        self.memoizers.iter().any(|it| it.scope == SESSION)
    }

    /// Begins a test of the file `module`, and returns its scope.
    pub fn begin_test(&mut self, nodeid: &str, signature: u64, module: &Path) -> u32 {
        let key = self.inputs.places.test_key(nodeid);
        let scope = self.new_scope(Scope::Test { key, signature });
        self.reopen(scope);
        self.objects.clear();
        if let Some(place) = self.inputs.places.place(module) {
            self.add(Use::Fact(Fact::Name(place.module_word().module_object())));
            if let Some(&module) = self.named_scopes.get(&Scope::Module(place)) {
                self.inherit(module);
            }
        }
        scope
    }

    pub fn begin_fixture(&mut self) -> u32 {
        let scope = self.new_scope(Scope::Fixture);
        self.inherit(scope);
        self.reopen(scope);
        scope
    }

    pub fn reopen(&mut self, scope: u32) {
        self.stack.push((scope, Extent::Nothing));
    }

    /// Without `is_over`, the scope is still to be reopened for its teardown.
    pub fn close(&mut self, scope: u32, is_over: bool) {
        self.stack.retain(|&(open, _)| open != scope);
        if is_over {
            self.chunk.ended.push(scope);
            self.seen[scope as usize] = FixedBitSet::new();
        }
    }

    pub fn inherit(&mut self, scope: u32) {
        self.add(Use::Scope(scope));
    }

    // Uses.

    fn number(&mut self, used: Use) -> u32 {
        if let Some(known) = self.uses.get_index_of(&used) {
            return known as u32;
        }
        self.chunk.uses.push(used.clone());
        self.started_in.push(SESSION);
        number(&mut self.uses, used)
    }

    #[inline]
    fn put(&mut self, scope: u32, used: u32) {
        let seen = &mut self.seen[scope as usize];
        if !seen.contains(used as usize) {
            seen.grow_and_insert(used as usize);
            self.chunk.pairs.push((scope, used));
        }
    }

    #[inline]
    fn put_in_open_scopes(&mut self, used: u32) {
        let current = self.current();
        self.put(current, used);
        // What the session uses counts for every test anyway.
        for at in if current == SESSION { 0..0 } else { 0..self.memoizers.len() } {
            self.put(self.memoizers[at].scope, used);
        }
    }

    fn add(&mut self, used: Use) {
        let used = self.number(used);
        self.put_in_open_scopes(used);
    }

    fn add_to(&mut self, scope: u32, used: Use) {
        let used = self.number(used);
        self.put(scope, used);
    }

    // The log.

    /// See [`Collected::imports`].
    pub fn imports(&self) -> Vec<Place> {
        self.imports.clone()
    }

    pub fn collected(&mut self, collected: Collected) {
        self.is_collected = true;
        self.chunk.collected = Some(collected);
    }

    /// Temporary files below this folder count as made by the run.
    pub fn add_own_folder(&mut self, folder: PathBuf) {
        self.makers.extend(self.inputs.places.place(&folder).map(|place| (place, SESSION)));
        self.inputs.places.temporary.push(folder);
    }

    /// Appends what has been gathered to the log. After an error, the next call tries again.
    pub fn flush(&mut self, log: &Path) -> io::Result<()> {
        if mem::replace(&mut self.pid, std::process::id()) != self.pid {
            let process = digest(&(self.pid, now()));
            self.chunk.parent = Some(mem::replace(&mut self.chunk.process, process));
        }
        self.chunk.opens.extend(self.inputs.opens.drain());
        log::append(log, &self.chunk)?;
        self.chunk = Chunk { process: self.chunk.process, ..Chunk::default() };
        Ok(())
    }
}
