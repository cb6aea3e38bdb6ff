//! Joins the logs of a run's processes.

use crate::log::{Chunk, Scope, Source, Use};
use crate::parsed::ParsedSources;
use crate::place::Place;
use crate::plan::Collected;
use crate::{Map, Numbered, Set, number};

/// One scope of the whole run.
pub(super) struct Node {
    pub(super) scope: Scope,
    pub(super) uses: Vec<u32>,
    pub(super) has_ended: bool,
}

/// The run's numbers for one process's scopes and uses.
#[derive(Clone, Default)]
struct Process {
    scopes: Vec<u32>,
    uses: Vec<u32>,
}

/// What all processes of a run have observed.
#[derive(Default)]
pub struct Observations {
    pub(super) nodes: Vec<Node>,
    pub(super) named: Map<Scope, u32>,
    pub(super) uses: Numbered<Use>,
    pub sources: Map<Place, Source>,
    /// Has each of the sources.
    pub parsed: ParsedSources,
    /// Whether `parsed` has more than the cache had.
    pub has_parsed_more: bool,
    /// A source file that was loaded in two versions, or that may have been.
    pub saved_file: Option<Place>,
    pub imports: Numbered<Place>,
    importers: Set<Place>,
    pub opens: Map<Place, u32>,
    pub collected: Option<Collected>,
}

impl Observations {
    pub fn join(chunks: Vec<Chunk>, cached: ParsedSources) -> Self {
        let mut all = Self { parsed: cached, ..Self::default() };
        let mut processes = Map::<u64, Process>::default();
        all.node(Scope::Session);
        for chunk in chunks {
            let parent = chunk.parent.and_then(|parent| processes.get(&parent).cloned());
            let process = processes.entry(chunk.process).or_insert(parent.unwrap_or_default());
            process.scopes.extend(chunk.scopes.into_iter().map(|scope| all.node(scope)));
            for mut used in chunk.uses {
                if let Use::Scope(scope) = &mut used {
                    *scope = process.scopes[*scope as usize];
                }
                process.uses.push(number(&mut all.uses, used));
            }
            let node = |scope: u32| process.scopes[scope as usize] as usize;
            for (scope, used) in chunk.pairs {
                all.nodes[node(scope)].uses.push(process.uses[used as usize]);
            }
            chunk.ended.into_iter().for_each(|scope| all.nodes[node(scope)].has_ended = true);
            for mut source in chunk.sources {
                if let Some(parsed) = source.parsed.take() {
                    all.has_parsed_more |= all.parsed.insert(source.digest, parsed).is_none();
                }
                let differs =
                    all.sources.get(&source.place).is_some_and(|it| it.digest != source.digest);
                if differs || source.is_young {
                    all.saved_file = Some(source.place.clone());
                }
                all.sources.insert(source.place.clone(), source);
            }
            all.imports.extend(chunk.imports);
            all.importers.extend(chunk.importers);
            for (place, count) in chunk.opens {
                *all.opens.entry(place).or_default() += count;
            }
            all.collected = all.collected.or(chunk.collected);
        }
        all
    }

    /// Tests and fixtures are each process's own. The other scopes are shared by their names.
    fn node(&mut self, scope: Scope) -> u32 {
        let (new, is_own) =
            (self.nodes.len() as u32, matches!(scope, Scope::Test { .. } | Scope::Fixture));
        let node = if is_own { new } else { *self.named.entry(scope.clone()).or_insert(new) };
        if node == new {
            self.nodes.push(Node { scope, uses: Vec::new(), has_ended: !is_own });
        }
        node
    }

    pub fn add_to_session(&mut self, used: Use) {
        self.nodes[0].uses.push(number(&mut self.uses, used));
    }

    pub fn is_written(&self, place: &Place) -> bool {
        let write = |is_new| Use::Write { place: place.clone(), is_new };
        self.uses.contains(&write(true)) || self.uses.contains(&write(false))
    }

    /// The test modules whose import has done nothing for other tests.
    pub fn independent_modules(&self) -> Vec<Place> {
        let modules = self.named.keys().filter_map(|scope| match scope {
            Scope::Module(place) => Some(place),
            _ => None,
        });
        modules.filter(|place| !self.importers.contains(place)).cloned().collect()
    }
}
