//! Checks whether what a pass relies on is still true.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Map;
use crate::fact::{Fact, Input};
use crate::impact::{File, Impact, Reason};
use crate::inputs::{ABSENT, Inputs, digest_of_contents};
use crate::outline::Outline;
use crate::place::Place;
use crate::record::{Basis, Record, Snapshot};

/// The present version of each source file that a record knows.
#[derive(Default)]
pub struct Sources {
    pub digests: Map<Place, u64>,
    /// The outlines that the record lacks. `None` for a file that is not valid Python.
    pub outlines: Map<u64, Option<Outline>>,
}

/// Why a pass no longer counts.
#[derive(Clone)]
pub struct Objection {
    pub reason: Reason,
    /// Orders the passes of a test by how far their code and inputs are from the present ones.
    pub distance: (bool, usize),
}

/// Answers for one record. Each input is read once, and each set of facts is checked once.
pub struct Validity<'a> {
    record: &'a Record,
    inputs: &'a mut Inputs,
    /// Whether the running Python can compile a file. It refuses more than the parser does.
    compiles: &'a dyn Fn(&Path) -> bool,
    pub sources: Sources,
    /// The source files that differ from a version in the record.
    pub changed_files: Vec<PathBuf>,
    impacts: Map<u32, Impact>,
    /// By the number of a fact: whether its input has the stored value.
    holds: Vec<Option<bool>>,
    /// By snapshot and set, and by snapshot and group.
    sets: Map<(u32, u32), Option<Reason>>,
    groups: Map<(u32, u32), Option<Objection>>,
}

impl<'a> Validity<'a> {
    pub fn new(
        record: &'a Record,
        inputs: &'a mut Inputs,
        compiles: &'a dyn Fn(&Path) -> bool,
    ) -> Self {
        Self {
            record,
            inputs,
            compiles,
            sources: Sources::default(),
            changed_files: Vec::new(),
            impacts: Map::default(),
            holds: vec![None; record.facts.len()],
            sets: Map::default(),
            groups: Map::default(),
        }
    }

    pub fn impact(&mut self, snapshot: u32) -> &Impact {
        if !self.impacts.contains_key(&snapshot) {
            let impact = self.compare(&self.record.snapshots[snapshot as usize]);
            self.impacts.insert(snapshot, impact);
        }
        &self.impacts[&snapshot]
    }

    fn read_source(&mut self, place: &Place) -> u64 {
        if let Some(&known) = self.sources.digests.get(place) {
            return known;
        }
        let mut digest = self.inputs.value(&Input::Contents(place.clone()));
        if digest != ABSENT && !self.record.outlines.contains_key(&digest) {
            let path = self.inputs.places.path(place);
            let bytes = fs::read(&path).ok();
            digest = bytes.as_deref().map_or(digest, digest_of_contents);
            let bytes = bytes.filter(|_| (self.compiles)(&path));
            let outline = bytes.and_then(|bytes| Outline::parse(&bytes)).map(|it| it.outline);
            self.sources.outlines.insert(digest, outline);
        }
        *self.sources.digests.entry(place.clone()).or_insert(digest)
    }

    fn compare(&mut self, snapshot: &Snapshot) -> Impact {
        for (place, &(_, old)) in snapshot {
            if self.read_source(place) != old {
                self.changed_files.push(self.inputs.places.path(place));
            }
        }
        let (outlines, empty) = (&self.record.outlines, Outline::default());
        let mut files = Vec::new();
        for (place, (role, old)) in snapshot {
            let digest = self.sources.digests[place];
            let new = match self.sources.outlines.get(&digest) {
                Some(parsed) => parsed.as_ref(),
                None => outlines.get(&digest).or(Some(&empty)),
            };
            let Some(new) = new else {
                return Impact::of_everything(format!("{place} cannot be compiled").into());
            };
            files.push(File { place, role: *role, old: &outlines[old], new });
        }
        Impact::of(&files)
    }

    /// Why the basis no longer holds, if it does not.
    pub fn objection(&mut self, Basis { snapshot, group, .. }: Basis) -> Option<Objection> {
        if let Some(known) = self.groups.get(&(snapshot, group)) {
            return known.clone();
        }
        let sets = &self.record.groups[group as usize];
        let of_source = self.impact(snapshot).everything.clone();
        let of_session = self.objection_to_set(snapshot, sets[0]);
        let to_all = of_source
            .or(of_session
                .map(|it| format!("{it}, and any test of its run can depend on it").into()));
        let distance = (to_all.is_some(), self.impacts[&snapshot].size());
        let reason =
            to_all.or_else(|| sets[1..].iter().find_map(|&it| self.objection_to_set(snapshot, it)));
        let objection = reason.map(|reason| Objection { reason, distance });
        self.groups.entry((snapshot, group)).or_insert(objection).clone()
    }

    fn objection_to_set(&mut self, snapshot: u32, set: u32) -> Option<Reason> {
        if let Some(known) = self.sets.get(&(snapshot, set)) {
            return known.clone();
        }
        let (record, impact) = (self.record, &self.impacts[&snapshot]);
        let facts = || {
            record.sets[set as usize].iter().map(|&it| (it as usize, &record.facts[it as usize]))
        };
        // A setting, such as Python's version, explains the files that have changed with it.
        let settings =
            facts().filter(|(_, fact)| matches!(fact, Fact::Input(Input::Setting(_), _)));
        let objection = settings.chain(facts()).find_map(|(number, fact)| match fact {
            Fact::Function { file, name } => impact.on_function(file, name).cloned(),
            Fact::Name(name) => impact.on_name(*name).cloned(),
            Fact::Unobserved(what) => Some(what.as_str().into()),
            Fact::Input(input, value) => {
                let holds =
                    *self.holds[number].get_or_insert_with(|| self.inputs.value(input) == *value);
                (!holds).then(|| input.to_string().into())
            }
        });
        self.sets.entry((snapshot, set)).or_insert(objection).clone()
    }
}
