//! Compares two versions of the source, and finds the functions and names that the change reaches.

mod spread;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use self::spread::Spread;
use crate::Map;
use crate::fact::Role;
use crate::outline::name::Name;
use crate::outline::{Function, Kind, Outline, Statement};
use crate::place::Place;

/// Says what has changed, for the user.
pub type Reason = Rc<str>;

/// Both versions of a source file. They are the same object if it has not changed.
pub struct File<'a> {
    pub place: &'a Place,
    pub role: Role,
    pub old: &'a Outline,
    pub new: &'a Outline,
}

/// A name, with its file's number if it is relative to one.
type Key = (Option<usize>, Name);

fn key(file: usize, name: Name) -> Key {
    (name.is_relative_to_file().then_some(file), name)
}

/// What a change to the source can affect.
#[derive(Default)]
pub struct Impact {
    /// Set if the change can affect any test.
    pub everything: Option<Reason>,
    /// Whether any code that runs at import has changed, so that the list of tests may have too.
    pub has_changed_statements: bool,
    pub has_changed_imports: bool,
    functions: Map<Place, Map<String, Reason>>,
    names: Map<Key, Reason>,
}

impl Impact {
    pub fn of_everything(reason: Reason) -> Self {
        Self { everything: Some(reason), has_changed_statements: true, ..Self::default() }
    }

    pub fn of(files: &[File]) -> Self {
        let mut impact = Self::default();
        let mut changed = Vec::new();
        for (number, file) in
            files.iter().enumerate().filter(|(_, it)| !std::ptr::eq(it.old, it.new))
        {
            for name in changed_functions(file.old, file.new) {
                let reason = format!("{}::{name} changed", file.place);
                impact.add_function(file.place, name, &reason.into());
            }
            changed.extend(changed_statements(file.old, file.new).map(|it| (number, it)));
        }
        impact.has_changed_statements = !changed.is_empty();
        impact.has_changed_imports = changed.iter().any(|(_, it)| it.kind == Kind::Import);
        changed.retain(|&(file, statement)| !statement.is_test(files[file].role));
        if !changed.is_empty() {
            Spread::new(files, &mut impact).run(&changed);
            impact.add_functions_that_mention_names(files);
        }
        impact
    }

    /// How many functions and names the change reaches.
    pub fn size(&self) -> usize {
        self.functions.values().map(Map::len).sum::<usize>() + self.names.len()
    }

    pub fn on_function(&self, file: &Place, name: &str) -> Option<&Reason> {
        self.functions.get(file)?.get(name)
    }

    pub fn on_name(&self, name: Name) -> Option<&Reason> {
        self.names.get(&(None, name))
    }

    fn add_function(&mut self, file: &Place, name: &str, reason: &Reason) {
        let of_file = self.functions.entry(file.clone()).or_default();
        of_file.entry(name.into()).or_insert_with(|| reason.clone());
    }

    fn add_functions_that_mention_names(&mut self, files: &[File]) {
        for (number, file) in files.iter().enumerate() {
            for Function { name, mentions, .. } in &file.old.functions {
                let found = mentions.iter().find_map(|&name| self.names.get(&key(number, name)));
                if let Some(reason) = found {
                    let reason = format!("{reason}, which {}::{name} uses", file.place);
                    self.add_function(file.place, name, &reason.into());
                }
            }
        }
    }
}

fn changed_functions<'a>(old: &'a Outline, new: &'a Outline) -> impl Iterator<Item = &'a str> {
    let by_name = |outline: &'a Outline| {
        let mut digests = Map::<&str, Vec<u64>>::default();
        for function in &outline.functions {
            digests.entry(&function.name).or_default().push(function.digest);
        }
        digests
    };
    let new = by_name(new);
    by_name(old)
        .into_iter()
        .filter(move |(name, it)| new.get(name) != Some(it))
        .map(|(name, _)| name)
}

/// The statements that were added, removed or moved past another. The new ones come first.
fn changed_statements<'a>(
    old: &'a Outline,
    new: &'a Outline,
) -> impl Iterator<Item = &'a Statement> {
    let split = |own: &'a Outline, other: &Outline| -> (Vec<&'a Statement>, Vec<&'a Statement>) {
        let mut left = Map::<u64, usize>::default();
        other.statements.iter().for_each(|it| *left.entry(it.digest).or_default() += 1);
        own.statements.iter().partition(|it| {
            left.get_mut(&it.digest).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
        })
    };
    let ((kept_old, removed), (kept_new, added)) = (split(old, new), split(new, old));
    let moved = kept_old.into_iter().zip(kept_new).filter(|(old, new)| old.digest != new.digest);
    added.into_iter().chain(moved.map(|(_, new)| new)).chain(removed)
}
