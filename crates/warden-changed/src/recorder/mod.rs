//! Gathers what each test, fixture and import of one process uses.

use std::path::{Path, PathBuf};
use std::{fs, io, mem};

use fixedbitset::FixedBitSet;
use warden_store::stamp::{Stamp, now};

use crate::fact::{Fact, Input, Role};
use crate::inputs::{Inputs, digest_of_contents};
use crate::log::{self, Chunk, Scope, Source, Use};
use crate::outline::name::Name;
use crate::outline::{Holders, Keeps, Outline};
use crate::parsed::{self, Parsed, ParsedSources};
use crate::place::Place;
use crate::plan::Collected;
use crate::{Map, Numbered, Set, digest, number};

const SESSION: u32 = 0;
const DISCOVERY: u32 = 1;

/// What running a code object means. The recorder makes it once for each such object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Code {
    used: Option<u32>,
    extent: Extent,
}

/// How a code object starts, for the tracer to find out more about each call.
#[derive(Clone, Debug, Default)]
pub enum Arguments {
    #[default]
    Ignored,
    /// The first is an object that may be new. See [`Recorder::made`].
    Constructed,
    /// See [`Holders::Arguments`], and [`Recorder::on_older_object`].
    Holders { paths: Vec<Vec<String>>, call: OlderCall },
}

/// What to record of a memoizer's call with an object that the running test has not made.
#[derive(Clone, Copy, Debug)]
pub struct OlderCall(u32);

/// What becomes of the uses between a code object's start and its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Extent {
    #[default]
    Nothing,
    /// They go to this scope as well.
    Memoizer(u32),
    /// They go to this scope instead.
    Import { scope: u32, is_projects: bool },
}

impl Code {
    /// Whether the recorder must be told when the code starts.
    pub fn is_followed(self) -> bool {
        self.used.is_some() || self.has_extent()
    }

    /// Whether the recorder must be told when the code returns, yields or raises.
    pub fn has_extent(self) -> bool {
        self.extent != Extent::Nothing
    }

    /// For a function whose results a cache can give to any test.
    #[must_use]
    pub fn cached(self) -> Self {
        Self { extent: Extent::Memoizer(SESSION), ..self }
    }
}

/// What is done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// A question such as `exists()`.
    Check,
    List,
    /// A write that leaves nothing of the former contents.
    Replace,
    Modify,
    MakeFolder,
}

/// Whose code has made an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Project,
    /// A library, which may keep what it has read for later tests.
    Library,
    Pytest,
}

/// What is needed of a loaded file to place its code objects.
struct Loaded {
    digest: u64,
    /// Without statements.
    outline: Outline,
    /// What each function keeps, and whether those nested in it do so too.
    keeps: Vec<(Keeps, bool)>,
    has_effects: bool,
}

impl Loaded {
    fn new(digest: u64, role: Role, Parsed { outline, sharing }: &Parsed) -> Self {
        Self {
            digest,
            outline: Outline { functions: outline.functions.clone(), ..Outline::default() },
            keeps: sharing.iter().map(|it| (it.keeps.clone(), it.keeps_in_nested)).collect(),
            has_effects: outline.has_effects(role),
        }
    }
}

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
    /// The memoizers that are running, each with the number of its calls that have not ended.
    memoizers: Vec<(u32, u32)>,
    /// The scope that has made each object since the last test began, by the object's address.
    objects: Map<usize, u32>,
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

    /// Whether a test or a fixture is running, and no import inside it.
    pub fn is_in_test(&self) -> bool {
        self.stack.last().is_some_and(|&(_, extent)| extent == Extent::Nothing)
    }

    /// Whether a function is running whose result a cache can give to any test.
    pub fn is_in_cached_call(&self) -> bool {
        self.memoizers.iter().any(|&(scope, _)| scope == SESSION)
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
            self.put(self.memoizers[at].0, used);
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

    fn add_by(&mut self, cause: Cause, used: Use) {
        match (cause, used) {
            (Cause::Project, used) | (Cause::Library, used @ Use::Product(_)) => self.add(used),
            (Cause::Pytest, used) if !self.is_collected => self.add_to(DISCOVERY, used),
            (Cause::Pytest, _) => {}
            (Cause::Library, Use::Fact(Fact::Input(input, value))) => {
                if self.current() != SESSION {
                    self.add(Use::Fact(Fact::Input(input.clone(), value)));
                }
                self.add_to(SESSION, Use::Kept(input, value));
            }
            (Cause::Library, used) => self.add_to(SESSION, used),
        }
    }

    fn observe(&mut self, cause: Cause, input: Input) {
        let value = self.inputs.value(&input);
        self.add_by(cause, Use::Fact(Fact::Input(input, value)));
    }

    pub fn access(&mut self, path: &Path, access: Access, cause: Cause) {
        let Some(place) = self.inputs.places.place(path) else { return };
        let input = match access {
            Access::Read => Input::Contents,
            Access::Check => Input::Kind,
            Access::List => Input::Entries,
            _ => return self.write(place, access),
        };
        if cause == Cause::Pytest && self.is_collected {
            return;
        }
        let maker = place.ancestors().find_map(|each| self.makers.get(&each).copied());
        if maker.is_some() && self.inputs.places.is_temporary(&place) {
            self.add_by(cause, Use::Product(place));
        } else if maker != Some(self.current()) {
            self.observe(cause, input(place));
        }
    }

    fn write(&mut self, place: Place, access: Access) {
        let existing = self.inputs.places.path(&place).symlink_metadata().ok();
        // To make a file without a name, `TemporaryFile` opens the folder for writing.
        if existing.as_ref().is_some_and(fs::Metadata::is_dir) {
            return;
        }
        let is_new = existing.is_none();
        if is_new || access == Access::Replace {
            self.makers.insert(place.clone(), self.current());
        } else if access == Access::MakeFolder {
            return;
        }
        self.add_to(self.current(), Use::Write { place, is_new });
    }

    /// Python is about to open the file. See [`crate::native_opens`].
    pub fn count_open(&mut self, path: &Path) {
        if let Some(place) = self.inputs.places.place(path) {
            self.inputs.count_open(&place);
        }
    }

    /// A file that is loaded once, such as a library's module, and then serves every test.
    pub fn loaded(&mut self, path: &Path) {
        if let Some(place) = self.inputs.places.place(path) {
            self.add_to(SESSION, Use::Later(Input::Contents(place)));
        }
    }

    /// Python looks for a module in a folder.
    pub fn module_lookup(&mut self, folder: &Path, name: &str) {
        let place = self.inputs.places.place(folder);
        if let Some(folder) = place.filter(|place| !self.inputs.places.is_temporary(place)) {
            let input = Input::Module(folder, name.into());
            let value = self.inputs.value(&input);
            self.add_to(SESSION, Use::Fact(Fact::Input(input, value)));
        }
    }

    /// `None` stands for all variables.
    pub fn variable(&mut self, name: Option<&str>, cause: Cause) {
        let input = name.map_or(Input::AllVariables, |name| Input::Variable(name.into()));
        self.add_by(cause, Use::Later(input));
    }

    pub fn pattern(&mut self, pattern: &str) {
        self.observe(Cause::Project, Input::Pattern(pattern.into()));
    }

    pub fn fixture(&mut self, name: &str) {
        self.add(Use::Fact(Fact::Name(Name::word(name).fixture())));
    }

    /// A module is reached by a name that was computed. `None` stands for any module.
    pub fn module_object(&mut self, name: Option<&str>, cause: Cause) {
        let name = name.map_or(Name::ANY_MODULE, |name| Name::word(name).module_object());
        self.add_by(cause, Use::Fact(Fact::Name(name)));
    }

    /// A cached call does not pass this on, or no test would ever be left out.
    pub fn unobserved(&mut self, what: &str) {
        let used = self.number(Use::Fact(Fact::Unobserved(what.into())));
        let memoizers = self.memoizers.iter().map(|&(scope, _)| scope).filter(|&it| it != SESSION);
        for scope in memoizers.chain([self.current()]).collect::<Vec<_>>() {
            self.put(scope, used);
        }
    }

    // Code.

    /// Reads a source file, unless this version of it is known. `None` if it has no outline.
    fn load(&mut self, place: &Place, role: Role) -> Option<&Loaded> {
        let path = self.inputs.places.path(place);
        let bytes = fs::read(&path).ok()?;
        let digest = digest_of_contents(&bytes);
        if !matches!(self.sources.get(place), Some(Some(known)) if known.digest == digest) {
            let cache = self.cache.get_or_insert_with(|| parsed::read(&self.inputs.places.record));
            let cached = cache.remove(&digest);
            let is_cached = cached.is_some();
            let parsed = cached.or_else(|| Outline::parse(&bytes));
            let loaded = parsed.filter(|_| path.extension() == Some("py".as_ref())).map(|parsed| {
                let loaded = Loaded::new(digest, role, &parsed);
                let is_young = Stamp::of_file(&path).is_none_or(|it| it.changed >= self.began);
                let (place, parsed) = (place.clone(), (!is_cached).then_some(parsed));
                self.chunk.sources.push(Source { place, role, digest, is_young, parsed });
                loaded
            });
            self.sources.insert(place.clone(), loaded);
        }
        self.sources[place].as_ref()
    }

    /// Whether the run has made the file, which then counts as data and not as source.
    fn is_generated(&self, place: &Place) -> bool {
        place.ancestors().any(|each| self.makers.contains_key(&each))
    }

    /// A module is about to run. `role` is `None` for a library's.
    pub fn module(&mut self, path: &Path, role: Option<Role>) -> Code {
        let import =
            |scope, is_projects| Code { used: None, extent: Extent::Import { scope, is_projects } };
        let Some(place) = self.inputs.places.place(path) else { return import(SESSION, false) };
        if self.is_generated(&place) {
            self.access(path, Access::Read, Cause::Project);
            return Code::default();
        }
        let importer = self.stack.last().map(|&(_, extent)| extent);
        let is_by_project = matches!(importer, Some(Extent::Import { is_projects: true, .. }));
        let has_effects = role.and_then(|role| Some(self.load(&place, role)?.has_effects));
        if has_effects.is_none() {
            self.add_to(SESSION, Use::Later(Input::Contents(place.clone())));
        } else if self.is_collected {
            // Only a collection shows whether a changed module can still be imported.
            self.add_to(SESSION, Use::Fact(Fact::Name(place.module_word().module_object())));
        }
        if has_effects.unwrap_or(is_by_project) && self.imported.insert(place.clone()) {
            self.imports.push(place.clone());
            self.chunk.imports.push(place.clone());
        }
        if importer.is_some() {
            self.chunk.importers.extend(self.importing.take());
            return import(SESSION, role.is_some());
        }
        self.importing = None;
        if role == Some(Role::Tests) && has_effects == Some(false) {
            self.importing = Some(place.clone());
            return import(self.named_scope(Scope::Module(place)), true);
        }
        import(SESSION, role.is_some())
    }

    /// Describes the project's function, lambda or class body that starts at this line.
    pub fn function(&mut self, path: &Path, role: Role, line: u32) -> (Code, Arguments) {
        let Some(place) = self.inputs.places.place(path) else { return Default::default() };
        if !self.sources.contains_key(&place) && !self.is_generated(&place) {
            self.load(&place, role);
        }
        let Some(Some(loaded)) = self.sources.get(&place) else {
            // Such as a template, which an engine has compiled under the template's name.
            let used = if self.is_generated(&place) {
                Use::Product(place)
            } else {
                let value = self.inputs.value(&Input::Contents(place.clone()));
                Use::Fact(Fact::Input(Input::Contents(place), value))
            };
            let code = Code { used: Some(self.number(used)), extent: Extent::Nothing };
            return (code, Arguments::Ignored);
        };
        let Some(at) = loaded.outline.function_at(line) else { return Default::default() };
        let (function, (keeps, keeps_in_nested)) =
            (&loaded.outline.functions[at], loaded.keeps[at].clone());
        let (name, is_nested) = (function.name.clone(), function.first_line != line);
        let mut memoizer =
            || Extent::Memoizer(self.named_scope(Scope::Memoizer(place.clone(), name.clone())));
        let (extent, arguments) = match keeps {
            Keeps::ForAll => (Extent::Memoizer(SESSION), Arguments::Ignored),
            _ if is_nested && !keeps_in_nested => Default::default(),
            Keeps::Nothing if name.ends_with(".__init__") => {
                (Extent::Nothing, Arguments::Constructed)
            }
            Keeps::Nothing => Default::default(),
            Keeps::InProgram(_) | Keeps::InObjects { holders: Holders::Named(_), .. } => {
                (memoizer(), Arguments::Ignored)
            }
            Keeps::InObjects { holders: Holders::Arguments(paths), .. } => {
                let extent = memoizer();
                let used = self.number(Use::OlderObject(place.clone(), name.clone()));
                (extent, Arguments::Holders { paths, call: OlderCall(used) })
            }
        };
        let used = Some(self.number(Use::Fact(Fact::Function { file: place, name })));
        (Code { used, extent }, arguments)
    }

    /// The object at this address is new.
    pub fn made(&mut self, address: usize) {
        if self.is_in_test() {
            self.objects.insert(address, self.current());
        }
    }

    /// Whether the running test or fixture has made the object. An older object that is alive
    /// cannot have the address of one that it has made.
    pub fn has_made(&self, address: usize) -> bool {
        self.objects.get(&address) == Some(&self.current())
    }

    /// The memoizer that has just started may find the work of other tests.
    pub fn on_older_object(&mut self, call: OlderCall) {
        self.put_in_open_scopes(call.0);
    }

    #[inline]
    pub fn start(&mut self, code: Code) {
        self.enter(code);
        if let Some(used) = code.used {
            self.started_in[used as usize] = self.current();
        }
    }

    /// A generator or coroutine goes on. It may hold what another test has computed.
    pub fn resume(&mut self, code: Code) {
        self.enter(code);
        let starter = code.used.map_or(SESSION, |used| self.started_in[used as usize]);
        if starter != SESSION && starter != self.current() {
            self.inherit(starter);
        }
    }

    /// The code is running without having started in this scope, as another thread's may be.
    pub fn running(&mut self, code: Code) {
        if let Some(used) = code.used {
            self.put_in_open_scopes(used);
        }
    }

    #[inline]
    fn enter(&mut self, code: Code) {
        match code.extent {
            Extent::Nothing => {}
            Extent::Memoizer(scope) => match self.memoizers.iter_mut().find(|it| it.0 == scope) {
                Some((_, calls)) => *calls += 1,
                None => self.memoizers.push((scope, 1)),
            },
            Extent::Import { scope, .. } => self.stack.push((scope, code.extent)),
        }
        self.running(code);
    }

    pub fn leave(&mut self, code: Code) {
        if let Extent::Memoizer(scope) = code.extent {
            for (_, calls) in self.memoizers.iter_mut().filter(|it| it.0 == scope) {
                *calls -= 1;
            }
            self.memoizers.retain(|&(_, calls)| calls > 0);
        } else if code.has_extent()
            && let Some(at) = self.stack.iter().rposition(|&(_, extent)| extent == code.extent)
        {
            self.stack.remove(at);
        }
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
