//! Finds the scopes whose work a use may draw on.

use super::observations::{Node, Observations};
use crate::fact::Fact;
use crate::log::{Scope, Use};
use crate::outline::name::Name;
use crate::outline::{Holders, Keeps, Kind, Sharing};
use crate::place::Place;
use crate::{Map, Set};

/// A run's functions, memoizers and written files.
#[derive(Default)]
pub struct Index<'a> {
    pub functions: Map<(&'a Place, &'a str), Vec<&'a Sharing>>,
    pub digests: Map<&'a Place, u64>,
    /// The memoizers whose work can outlive a test, other than in their arguments.
    memoizers: Map<(&'a Place, &'a str), u32>,
    /// All memoizers, and the test modules, by the words that lead to their work.
    by_word: Map<Name, Vec<u32>>,
    writers: Map<&'a Place, Vec<u32>>,
    /// The paths that the run has made.
    pub made: Set<&'a Place>,
}

impl<'a> Index<'a> {
    pub fn new(run: &'a Observations) -> Self {
        let mut index = Self::default();
        for source in run.sources.values() {
            index.digests.insert(&source.place, source.digest);
            let parsed = &run.parsed[&source.digest];
            for (function, sharing) in parsed.outline.functions.iter().zip(&parsed.sharing) {
                index.functions.entry((&source.place, &function.name)).or_default().push(sharing);
            }
        }
        for (number, node) in (0..).zip(&run.nodes).filter(|(_, node)| !node.uses.is_empty()) {
            if let Scope::Module(file) = &node.scope {
                index.by_word.entry(file.module_word()).or_default().push(number);
            }
            for &used in &node.uses {
                if let Use::Write { place, is_new } = &run.uses[used as usize] {
                    index.writers.entry(place).or_default().push(number);
                    index.made.extend(is_new.then_some(place));
                }
            }
        }
        index.add_memoizers(run);
        index
    }

    /// Adds the memoizers whose work can outlive a test.
    ///
    /// An object can if it was constructed outside the tests, or by such a memoizer.
    fn add_memoizers(&mut self, run: &'a Observations) {
        let functions = self.functions.clone();
        let constructed_by = |node: &'a Node| {
            let sharing = node.uses.iter().filter_map(|&used| match &run.uses[used as usize] {
                Use::Fact(Fact::Function { file, name }) => functions.get(&(file, name.as_str())),
                _ => None,
            });
            sharing.flatten().flat_map(|it| it.constructs.iter().copied())
        };
        let has_constructor: Set<_> =
            functions.values().flatten().flat_map(|it| &it.constructs).collect();
        let (mut lasting, mut pending) = (Set::default(), Vec::new());
        for (number, node) in (0..).zip(&run.nodes).filter(|(_, node)| !node.uses.is_empty()) {
            match &node.scope {
                Scope::Test { .. } => {}
                Scope::Memoizer(file, name) => pending.push((number, node, (file, name.as_str()))),
                _ => lasting.extend(constructed_by(node)),
            }
        }
        let mut before = usize::MAX;
        while std::mem::replace(&mut before, pending.len()) != pending.len() {
            pending.retain(|&(number, node, (file, name))| {
                let lasts = |it| lasting.contains(it) || !has_constructor.contains(it);
                let can_outlive = |keeps: &&'a Keeps| match keeps {
                    Keeps::InObjects { holders: Holders::Named(all), .. } => all.iter().any(lasts),
                    // For arguments, only the calls with older objects were recorded.
                    Keeps::InProgram(_) | Keeps::InObjects { .. } => true,
                    Keeps::Nothing | Keeps::ForAll => false,
                };
                let definitions = functions.get(&(file, name)).into_iter().flatten();
                let kept: Vec<_> = definitions.map(|it| &it.keeps).filter(can_outlive).collect();
                for keeps in &kept {
                    tracing::debug!("changed: {file}::{name} keeps {} uses", node.uses.len());
                    if !keeps.is_in_arguments() {
                        self.memoizers.insert((file, name), number);
                    }
                    for &word in keeps.words() {
                        self.by_word.entry(word).or_default().push(number);
                    }
                    lasting.extend(constructed_by(node));
                }
                kept.is_empty()
            });
        }
    }

    /// The memoizers and test modules whose work any call of the function can get.
    pub fn drawn_on_by(&self, file: &Place, name: &str) -> Vec<u32> {
        let definitions = self.functions.get(&(file, name)).into_iter().flatten();
        let nodes = definitions.flat_map(|it| &it.words).filter_map(|word| self.by_word.get(word));
        nodes.flatten().chain(self.memoizers.get(&(file, name))).copied().collect()
    }

    /// Pairs of a scope and a test module that the scope's file imports.
    pub fn imports_of_test_modules(&self, run: &Observations) -> Vec<(u32, u32)> {
        let mut pairs = Vec::new();
        for source in run.sources.values() {
            let importer =
                run.named.get(&Scope::Module(source.place.clone())).copied().unwrap_or(0);
            let imports = run.parsed[&source.digest]
                .outline
                .statements
                .iter()
                .filter(|it| it.kind == Kind::Import);
            let nodes = imports.flat_map(|it| &it.mentions).filter_map(|it| self.by_word.get(it));
            let is_module =
                |node: &&u32| matches!(run.nodes[**node as usize].scope, Scope::Module(_));
            pairs.extend(nodes.flatten().filter(is_module).map(|&module| (importer, module)));
        }
        pairs
    }

    /// Those who wrote the path, or else made the nearest folder above it.
    pub fn writers_of(&self, place: &Place) -> Vec<u32> {
        place.ancestors().find_map(|each| self.writers.get(&each).cloned()).unwrap_or_default()
    }
}
