//! Follows changed definitions through the statements that mention them.

use std::collections::BTreeSet;

use super::{File, Impact, Key, Reason, key};
use crate::fact::Role;
use crate::outline::name::Name;
use crate::outline::{Effect, Kind, Statement};
use crate::place::Place;
use crate::{Map, Numbered, Set};

/// The state of one such search.
pub struct Spread<'a, 'b> {
    files: &'a [File<'a>],
    impact: &'b mut Impact,
    mentioned_by: Map<Key, Vec<(usize, &'a Statement)>>,
    /// For each module, the other words by which it is known.
    aliases: Map<Name, Vec<Name>>,
    star_importers: Map<Name, Vec<usize>>,
    /// For each class name, the files that define such a class, with its bases.
    classes: Map<Name, Vec<(usize, &'a [Name])>>,
    bound: Set<(usize, Option<Name>)>,
    pending: Vec<(usize, &'a Statement, Reason)>,
}

impl<'a, 'b> Spread<'a, 'b> {
    pub fn new(files: &'a [File<'a>], impact: &'b mut Impact) -> Self {
        let mut spread = Self {
            files,
            impact,
            mentioned_by: Map::default(),
            aliases: Map::default(),
            star_importers: Map::default(),
            classes: Map::default(),
            bound: Set::default(),
            pending: Vec::new(),
        };
        for (number, File { new, role, .. }) in files.iter().enumerate() {
            for statement in new.statements.iter().filter(|it| !it.is_test(*role)) {
                for &name in &statement.mentions {
                    let list = spread.mentioned_by.entry(key(number, name)).or_default();
                    list.push((number, statement));
                }
                if let Kind::Class { bases } = &statement.kind {
                    for &class in &statement.binds {
                        spread.classes.entry(class).or_default().push((number, bases));
                    }
                }
            }
            for &(module, alias) in &new.aliases {
                spread.aliases.entry(module).or_default().push(alias);
            }
            for &module in &new.star_imports {
                spread.star_importers.entry(module).or_default().push(number);
            }
        }
        spread
    }

    pub fn run(mut self, changed: &[(usize, &'a Statement)]) {
        self.find_broken_references(changed);
        for &(file, statement) in changed {
            let reason = format!("{}:{} changed", self.files[file].place, statement.line).into();
            self.reach(file, statement, &reason, true);
        }
        while let Some((file, statement, reason)) = self.pending.pop() {
            self.reach(file, statement, &reason, false);
        }
    }

    /// An unchanged statement raises if a global that it takes from another module is gone, and has
    /// raised if that global is new. A `try` in any importer may turn that into another set-up.
    fn find_broken_references(&mut self, changed: &[(usize, &'a Statement)]) {
        let is_new: Set<_> = changed.iter().map(|&(_, it)| std::ptr::from_ref(it)).collect();
        for file in changed.iter().map(|&(file, _)| file).collect::<BTreeSet<_>>() {
            let File { place, old, new, .. } = self.files[file];
            let modules = self.exporters(file).into_iter().flat_map(|(_, words)| words);
            let modules: Vec<_> = modules.collect();
            for word in old.globals().symmetric_difference(&new.globals()) {
                let names = modules.iter().map(|&module| (None, word.member_of(module)));
                let mut users = names.filter_map(|name| self.mentioned_by.get(&name)).flatten();
                if let Some((user, it)) =
                    users.find(|(_, it)| !is_new.contains(&std::ptr::from_ref(*it)))
                {
                    let (user, line) = (self.files[*user].place, it.line);
                    let reason =
                        format!("{user}:{line} uses a name that {place} has gained or lost");
                    self.impact.everything.get_or_insert(reason.into());
                }
            }
        }
    }

    /// The statement has changed, or something that it mentions has.
    fn reach(&mut self, file: usize, statement: &Statement, reason: &Reason, is_changed: bool) {
        let (place, role) = (self.files[file].place, self.files[file].role);
        let effect = statement.effect_in(role);
        let is_class = matches!(statement.kind, Kind::Class { .. });
        let mut is_for_all = match effect {
            Effect::None => false,
            Effect::ByPresence => is_changed,
            Effect::OnTests => is_changed || !is_class,
            Effect::Unknown => true,
        };
        if statement.is_member && (is_changed || statement.kind == Kind::Other) {
            is_for_all |= self.reach_bases(file, &statement.binds, reason) && role != Role::Tests;
        }
        if is_for_all {
            self.impact.everything.get_or_insert_with(|| {
                if is_changed {
                    format!("{reason}, and runs at import").into()
                } else {
                    format!("{reason}, and {place}:{} uses it at import", statement.line).into()
                }
            });
        }
        self.bind(file, None, reason);
        statement.binds.iter().for_each(|&word| self.bind(file, Some(word), reason));
    }

    /// A base class's methods can call a changed member. Returns whether a library has a base.
    fn reach_bases(&mut self, file: usize, classes: &[Name], reason: &Reason) -> bool {
        let mut pending: Vec<_> = classes.iter().map(|&class| (Some(file), class)).collect();
        let (mut seen, mut has_foreign_base) = (Set::default(), false);
        while let Some((only_in, class)) = pending.pop() {
            let mut found = self.classes.get(&class).cloned().unwrap_or_default();
            found.retain(|&(file, _)| only_in.is_none_or(|only| only == file));
            has_foreign_base |= found.is_empty() && only_in.is_none();
            for (file, bases) in found {
                self.bind(file, Some(class), reason);
                pending.extend(bases.iter().filter(|&&it| seen.insert(it)).map(|&it| (None, it)));
            }
        }
        has_foreign_base
    }

    /// A global of the file may have another value. With `None`, only the module as a whole has.
    fn bind(&mut self, file: usize, word: Option<Name>, reason: &Reason) {
        if self.bound.contains(&(file, word)) {
            return;
        }
        for (file, modules) in self.exporters(file) {
            self.bound.insert((file, word));
            let own = match word {
                Some(word) => [word.variable(), word.fixture()],
                None => [Name::OWN_MODULE, Name::ANY_MODULE],
            };
            let from_outside =
                |module: Name| word.map_or(module.module_object(), |it| it.member_of(module));
            let names = own.into_iter().chain(modules.into_iter().map(from_outside));
            for key in names.map(|name| key(file, name)) {
                self.impact.names.entry(key).or_insert_with(|| reason.clone());
                let users = self.mentioned_by.remove(&key).unwrap_or_default();
                self.pending.extend(users.into_iter().map(|(file, it)| (file, it, reason.clone())));
            }
        }
    }

    /// The file and those that get its globals by `import *`, each with the words for its module.
    fn exporters(&self, file: usize) -> Vec<(usize, Vec<Name>)> {
        let (mut files, mut exporters) = (Numbered::from_iter([file]), Vec::new());
        while let Some(&file) = files.get_index(exporters.len()) {
            let words = self.words_for(self.files[file].place);
            files.extend(words.iter().filter_map(|word| self.star_importers.get(word)).flatten());
            exporters.push((file, words));
        }
        exporters
    }

    fn words_for(&self, module: &Place) -> Vec<Name> {
        let mut words = vec![module.module_word()];
        words.extend(module.is_package().then_some(Name::PACKAGE));
        let mut next = 0;
        while let Some(word) = words.get(next) {
            let aliases = self.aliases.get(word).into_iter().flatten();
            let new: Set<_> = aliases.filter(|alias| !words.contains(alias)).copied().collect();
            words.extend(new);
            next += 1;
        }
        words
    }
}
