//! Recording the files, variables, modules and fixtures that code uses.

use std::fs;
use std::path::Path;

use super::{DISCOVERY, Recorder, SESSION};
use crate::fact::{Fact, Input};
use crate::log::Use;
use crate::outline::name::Name;
use crate::place::Place;

/// What is done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// A question such as `exists()`.
    Check,
    /// A question whose answer has the file's size and mode too.
    Stat,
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

impl Recorder {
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
        match access {
            Access::Read => self.read(place, Input::Contents, cause),
            Access::Check => self.read(place, Input::Kind, cause),
            Access::Stat => {
                self.read(place.clone(), Input::Contents, cause);
                self.read(place, Input::Kind, cause);
            }
            Access::List => self.read(place, Input::Entries, cause),
            _ => self.write(place, access, cause),
        }
    }

    fn read(&mut self, place: Place, input: fn(Place) -> Input, cause: Cause) {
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

    fn write(&mut self, place: Place, access: Access, cause: Cause) {
        // A write fails without its folder. pytest's own are those of reports.
        let folder = place.ancestors().nth(1).filter(|folder| !self.is_generated(folder));
        if let Some(folder) = folder.filter(|_| cause != Cause::Pytest) {
            self.observe(cause, Input::Kind(folder));
        }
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

    /// The tests, their parameters or their marks may differ next time, so each file must be collected.
    pub fn unobserved_in_collection(&mut self, what: &str) {
        self.add_by(Cause::Pytest, Use::Fact(Fact::Unobserved(what.into())));
    }

    /// A cached call does not pass this on, or no test would ever be left out.
    pub fn unobserved(&mut self, what: &str) {
        let used = self.number(Use::Fact(Fact::Unobserved(what.into())));
        let memoizers = self.memoizers.iter().map(|it| it.scope).filter(|&it| it != SESSION);
        for scope in memoizers.chain([self.current()]).collect::<Vec<_>>() {
            self.put(scope, used);
        }
    }
}
