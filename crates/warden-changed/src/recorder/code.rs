//! Recording the modules and functions that run.

use std::fs;
use std::path::Path;

use warden_store::stamp::Stamp;

use super::{Access, Cause, Recorder, SESSION};
use crate::fact::{Fact, Input, Role};
use crate::inputs::digest_of_contents;
use crate::log::{Scope, Source, Use};
use crate::outline::{Holders, Keeps, Outline, Sharing, known_names};
use crate::parsed::{self, Parsed};
use crate::place::Place;

/// What running a code object means. The recorder makes it once for each such object.
#[derive(Clone, Copy, Debug, Default)]
pub struct Code {
    pub(super) used: Option<u32>,
    extent: Extent,
    /// Set for a memoizer that keeps nothing of what it calls.
    is_shallow: bool,
    /// Set for a function that is nested in one of a test module's, and so ends with its test.
    is_tests_own: bool,
}

/// What the tracer must find out about the arguments of each call.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// Whether the first is an object that may be new. See [`Recorder::made`].
    pub is_constructor: bool,
    /// See [`Holders::Arguments`], and [`Recorder::on_older_object`].
    pub holders: Vec<Vec<String>>,
}

/// A memoizer that is running.
pub(super) struct Running {
    pub scope: u32,
    /// How many of its calls have not ended.
    calls: u32,
}

/// What becomes of the uses between a code object's start and its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Extent {
    #[default]
    Nothing,
    /// They go to this scope as well.
    Memoizer(u32),
    /// They do so from the first call that is given an older object, until that call ends.
    InArguments(u32),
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
        self.extent != Extent::Nothing && !self.is_shallow
    }

    /// Whether it would make a difference if a library kept the function's result.
    pub fn can_be_cached(self) -> bool {
        let is_cached =
            matches!(self.extent, Extent::Memoizer(SESSION) | Extent::InArguments(SESSION));
        self.used.is_some() && !self.is_tests_own && !is_cached
    }

    /// For a function whose results a cache can give to any test.
    #[must_use]
    pub fn cached(self) -> Self {
        self.with_extent(Extent::Memoizer(SESSION))
    }

    pub(super) fn with_extent(self, extent: Extent) -> Self {
        Self { extent, is_shallow: false, ..self }
    }
}

/// What is needed of a loaded file to place its code objects.
pub(super) struct Loaded {
    digest: u64,
    parsed: Parsed,
    has_effects: bool,
}

impl Recorder {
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
                let is_young = Stamp::of_file(&path).is_none_or(|it| it.changed >= self.began);
                let (place, new) = (place.clone(), (!is_cached).then(|| parsed.clone()));
                self.chunk.sources.push(Source { place, role, digest, is_young, parsed: new });
                Loaded { digest, has_effects: parsed.outline.has_effects(role), parsed }
            });
            self.sources.insert(place.clone(), loaded);
        }
        self.sources[place].as_ref()
    }

    /// Whether the run has made the file, which then counts as data and not as source.
    pub(super) fn is_generated(&self, place: &Place) -> bool {
        place.ancestors().any(|each| self.makers.contains_key(&each))
    }

    /// Whether a module that has begun to run is compared by its functions and statements.
    pub fn has_outline(&self, path: &Path) -> bool {
        let place = self.inputs.places.place(path).filter(|place| !self.is_generated(place));
        place.is_some_and(|place| matches!(self.sources.get(&place), Some(Some(_))))
    }

    /// A module is about to run. `role` is `None` for a library's.
    pub fn module(&mut self, path: &Path, role: Option<Role>) -> Code {
        let import = |scope, is_projects| Code {
            extent: Extent::Import { scope, is_projects },
            ..Code::default()
        };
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
        let Some(Some(Loaded { parsed, .. })) = self.sources.get(&place) else {
            // Such as a template, which an engine has compiled under the template's name.
            let used = if self.is_generated(&place) {
                Use::Product(place)
            } else {
                let value = self.inputs.value(&Input::Contents(place.clone()));
                Use::Fact(Fact::Input(Input::Contents(place), value))
            };
            let code = Code { used: Some(self.number(used)), ..Code::default() };
            return (code, Arguments::default());
        };
        let Some(at) = parsed.outline.function_at(line) else { return Default::default() };
        let function = &parsed.outline.functions[at];
        let Sharing { ref keeps, keeps_in_nested, keeps_calls, .. } = parsed.sharing[at];
        let keeps = keeps.clone();
        let (name, is_nested) = (function.name.clone(), function.first_line != line);
        let is_constructor = !is_nested && name.ends_with(".__init__");
        let is_for_all = name.rsplit('.').next().is_some_and(known_names::is_called_on_a_miss);
        let mut scope = || self.named_scope(Scope::Memoizer(place.clone(), name.clone()));
        let (extent, holders) = match keeps {
            Keeps::ForAll => (Extent::Memoizer(SESSION), Vec::new()),
            Keeps::Nothing => Default::default(),
            _ if is_nested && !keeps_in_nested => Default::default(),
            Keeps::InObjects { holders: Holders::Arguments(paths), .. } => {
                (Extent::InArguments(if is_for_all { SESSION } else { scope() }), paths)
            }
            _ => (Extent::Memoizer(scope()), Vec::new()),
        };
        let used = Some(self.number(Use::Fact(Fact::Function { file: place, name })));
        let (is_shallow, is_tests_own) = (!keeps_calls, is_nested && role == Role::Tests);
        (Code { used, extent, is_shallow, is_tests_own }, Arguments { is_constructor, holders })
    }

    /// The code that has just started may find the work of other tests, and leave its own.
    pub fn on_older_object(&mut self, code: Code) {
        // The extent is a memoizer's once a library has kept the function's result.
        let (Extent::InArguments(scope) | Extent::Memoizer(scope)) = code.extent else { return };
        if scope != SESSION {
            self.inherit(scope);
        }
        if self.memoizers.iter().all(|running| running.scope != scope) || code.is_shallow {
            self.begin_keeping(code, scope);
        }
        self.running(code);
    }

    fn begin_keeping(&mut self, code: Code, scope: u32) {
        if !code.is_shallow {
            self.memoizers.push(Running { scope, calls: 1 });
        } else if let Some(used) = code.used.filter(|_| self.current() != SESSION) {
            self.put(scope, used);
        }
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
            Extent::Memoizer(scope) | Extent::InArguments(scope) => {
                match self.memoizers.iter_mut().find(|it| it.scope == scope && !code.is_shallow) {
                    Some(running) => running.calls += 1,
                    None if code.extent == Extent::InArguments(scope) => {}
                    None => self.begin_keeping(code, scope),
                }
            }
            Extent::Import { scope, .. } => self.stack.push((scope, code.extent)),
        }
        self.running(code);
    }

    pub fn leave(&mut self, code: Code) {
        if !code.has_extent() {
            return;
        }
        if let Extent::Memoizer(scope) | Extent::InArguments(scope) = code.extent {
            for running in self.memoizers.iter_mut().filter(|it| it.scope == scope) {
                running.calls -= 1;
            }
            self.memoizers.retain(|running| running.calls > 0);
        } else if let Some(at) = self.stack.iter().rposition(|&(_, extent)| extent == code.extent) {
            self.stack.remove(at);
        }
    }
}
