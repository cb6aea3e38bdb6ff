//! Finds all that each test of a run relies on.

mod index;
mod observations;

use warden_store::stamp::Stamp;

use self::index::Index;
use self::observations::Node;
pub use self::observations::Observations;
use crate::fact::{Fact, Input};
use crate::inputs::{ABSENT, Inputs, UNKNOWN};
use crate::log::{Scope, Use};
use crate::place::Place;
use crate::record::Record;
use crate::{Map, Numbered, number};

/// What a use stands for in the end.
#[derive(Clone, Default)]
struct Meaning {
    fact: Option<u32>,
    /// The scopes whose work it may have brought in.
    nodes: Vec<u32>,
    /// For a function: the fact that its whole file is unchanged.
    whole_file: Option<Fact>,
    reads_line_numbers: bool,
}

/// Turns observations into the sets and groups of a record.
pub struct Resolver<'a> {
    run: &'a Observations,
    record: &'a mut Record,
    meanings: Vec<Meaning>,
    /// For each node: its set in the record, and the nodes that it has drawn on.
    resolved: Vec<(u32, Vec<u32>)>,
    session: u32,
    groups: Map<(u32, Vec<u32>), Option<u32>>,
}

impl<'a> Resolver<'a> {
    /// `began` is when the run began.
    pub fn new(
        run: &'a Observations,
        record: &'a mut Record,
        inputs: &mut Inputs,
        began: f64,
    ) -> Self {
        let index = Index::new(run);
        let mut interpreter = Interpreter { index: &index, record: &mut *record, inputs, began };
        let meanings = run.uses.iter().map(|used| interpreter.meaning(used)).collect();
        let mut resolver = Self {
            run,
            record,
            meanings,
            resolved: Vec::new(),
            session: 0,
            groups: Map::default(),
        };
        resolver.resolved = run.nodes.iter().map(|node| resolver.resolve(node)).collect();
        // The session came before the tests, so it has drawn on none of their work.
        resolver.resolved[0].1.clear();
        for (importer, imported) in index.imports_of_test_modules(run) {
            resolver.resolved[importer as usize].1.push(imported);
        }
        let sets = resolver.reachable(&[0]).into_iter().map(|it| resolver.resolved[it as usize].0);
        let facts = sets.flat_map(|set| resolver.record.sets[set as usize].clone()).collect();
        resolver.session = resolver.set(facts);
        resolver
    }

    fn set(&mut self, mut facts: Vec<u32>) -> u32 {
        facts.sort_unstable();
        facts.dedup();
        number(&mut self.record.sets, facts)
    }

    fn resolve(&mut self, node: &Node) -> (u32, Vec<u32>) {
        let meanings = || node.uses.iter().map(|&used| &self.meanings[used as usize]);
        let mut facts: Vec<u32> = meanings().filter_map(|it| it.fact).collect();
        let is_test = matches!(node.scope, Scope::Test { .. });
        if is_test && meanings().any(|it| it.reads_line_numbers) {
            let files = meanings().filter_map(|it| it.whole_file.clone());
            facts.extend(files.map(|fact| number(&mut self.record.facts, fact)));
        }
        let mut nodes: Vec<u32> = meanings().flat_map(|it| &it.nodes).copied().collect();
        nodes.sort_unstable();
        nodes.dedup();
        (self.set(facts), nodes)
    }

    fn reachable(&self, start: &[u32]) -> Vec<u32> {
        let mut nodes: Numbered<u32> = start.iter().copied().collect();
        let mut next = 0;
        while let Some(&node) = nodes.get_index(next) {
            nodes.extend(&self.resolved[node as usize].1);
            next += 1;
        }
        nodes.into_iter().collect()
    }

    /// `None` if a fixture among the nodes was never torn down, so that not all of it was observed.
    fn group(&mut self, own: u32, drawn_on: Vec<u32>) -> Option<u32> {
        let key = (own, drawn_on);
        if let Some(&known) = self.groups.get(&key) {
            return known;
        }
        let nodes = self.reachable(&key.1);
        let is_whole = nodes.iter().all(|&node| self.run.nodes[node as usize].has_ended);
        let others = nodes.iter().map(|&node| self.resolved[node as usize].0);
        let sets: Numbered<u32> = [self.session, own].into_iter().chain(others).collect();
        let group = is_whole.then(|| number(&mut self.record.groups, sets.into_iter().collect()));
        *self.groups.entry(key).or_insert(group)
    }

    /// The key, signature and group of each test that was observed to its end.
    pub fn tests(&mut self, is_wanted: impl Fn(u64) -> bool) -> Vec<(u64, u64, u32)> {
        let run = self.run;
        let test = |(at, node): (usize, &Node)| {
            let Scope::Test { key, signature } = node.scope else { return None };
            let (own, mut drawn_on) = self.resolved[at].clone();
            drawn_on.retain(|&node| node as usize != at);
            let group = (node.has_ended && is_wanted(key)).then(|| self.group(own, drawn_on))??;
            Some((key, signature, group))
        };
        run.nodes.iter().enumerate().filter_map(test).collect()
    }

    /// The group on which the list of tests relies.
    pub fn collection(&mut self) -> Option<u32> {
        let is_part = |scope: &Scope| matches!(scope, Scope::Discovery | Scope::Module(_));
        let nodes = self.run.named.iter().filter(|(scope, _)| is_part(scope));
        let sets = nodes.map(|(_, &node)| self.resolved[node as usize].0);
        let facts = sets.flat_map(|set| self.record.sets[set as usize].clone()).collect();
        let own = self.set(facts);
        self.group(own, Vec::new())
    }
}

/// Gives each use its meaning.
struct Interpreter<'a> {
    index: &'a Index<'a>,
    record: &'a mut Record,
    inputs: &'a mut Inputs,
    began: f64,
}

impl Interpreter<'_> {
    fn meaning(&mut self, used: &Use) -> Meaning {
        let mut meaning = Meaning::default();
        let fact = match used {
            Use::Write { .. } => None,
            Use::Scope(node) => return Meaning { nodes: vec![*node], ..meaning },
            Use::Product(place) => {
                return Meaning { nodes: self.index.writers_of(place), ..meaning };
            }
            Use::Kept(input, value) => (self.inputs.value(input) == *value
                && !self.is_passing(input, *value))
            .then(|| Fact::Input(input.clone(), *value)),
            Use::Later(input) => {
                let stamp =
                    input.place().and_then(|it| Stamp::of_file(&self.inputs.places.path(it)));
                let is_young = stamp.is_some_and(|stamp| stamp.changed >= self.began);
                let value = if is_young { UNKNOWN } else { self.inputs.value(input) };
                (!self.is_passing(input, value)).then(|| Fact::Input(input.clone(), value))
            }
            Use::Fact(fact @ Fact::Input(input, value)) => {
                meaning.nodes =
                    input.place().map(|it| self.index.writers_of(it)).unwrap_or_default();
                (!self.is_passing(input, *value)).then(|| fact.clone())
            }
            Use::Fact(fact @ Fact::Function { file, name }) => {
                meaning = self.of_function(file, name);
                Some(fact.clone())
            }
            Use::Fact(fact) => Some(fact.clone()),
        };
        Meaning { fact: fact.map(|fact| number(&mut self.record.facts, fact)), ..meaning }
    }

    /// Whether the input is a file that the run has made, and that the next run will not find.
    fn is_passing(&mut self, input: &Input, value: u64) -> bool {
        let Some(place) = input.place() else { return false };
        let is_gone = value != ABSENT && self.inputs.value(&Input::Kind(place.clone())) == ABSENT;
        (is_gone || self.inputs.places.is_temporary(place))
            && place.ancestors().any(|each| self.index.made.contains(&each))
    }

    fn of_function(&self, file: &Place, name: &str) -> Meaning {
        let index = self.index;
        let sharing = || index.functions.get(&(file, name)).into_iter().flatten();
        let whole_file = |&digest| Fact::Input(Input::Contents(file.clone()), digest);
        Meaning {
            fact: None,
            nodes: index.drawn_on_by(file, name),
            whole_file: index.digests.get(file).map(whole_file),
            reads_line_numbers: sharing().any(|it| it.reads_line_numbers),
        }
    }
}
