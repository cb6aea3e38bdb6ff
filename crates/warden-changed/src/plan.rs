//! What the controller has found out before a run, and the choice of tests that follows from it.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::place::{Place, Places};
use crate::record::{Listing, Record, Session};
use crate::validity::Validity;
use crate::{Map, Modules, Numbered, Set, digest, number};

const BRIEF_SECONDS: f32 = 0.5;

/// A test as a worker has collected it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CollectedTest {
    pub key: u64,
    /// A digest of the test's function, parameters, fixtures and marks.
    pub signature: u64,
    /// Its position in [`Collected::files`].
    pub file: u32,
    /// The tests of one group depend on each other, so they all run if one does.
    pub group: Option<u32>,
    pub always_runs: bool,
}

/// What only a collection shows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Collected {
    pub(crate) files: Vec<Option<Place>>,
    pub(crate) tests: Vec<CollectedTest>,
    /// A digest of the options that can change a result.
    pub(crate) options: u64,
    /// In order: the project's modules that have effects, and the libraries' modules that it imports.
    pub(crate) imports: Vec<Place>,
    pub(crate) modules: Modules,
    /// Whether the same command would collect the same tests again, whichever files it leaves out.
    pub(crate) is_repeatable: bool,
}

impl Collected {
    pub fn new(
        recorder: &crate::Recorder,
        files: &[impl AsRef<Path>],
        modules: Modules,
        options: &str,
        is_repeatable: bool,
    ) -> Self {
        let places = &recorder.inputs.places;
        let files = files.iter().map(|file| places.place(file.as_ref())).collect();
        let options = digest(&places.portable(options));
        let imports = recorder.imports();
        Self { files, tests: Vec::new(), options, imports, modules, is_repeatable }
    }

    /// Adds a test by its id and the text of its signature. Returns the signature.
    pub fn add(
        &mut self,
        recorder: &crate::Recorder,
        (nodeid, signature): (&str, &str),
        file: u32,
        group: Option<u32>,
        always_runs: bool,
    ) -> u64 {
        let places = &recorder.inputs.places;
        let (key, signature) = (places.test_key(nodeid), digest(&places.portable(signature)));
        self.tests.push(CollectedTest { key, signature, file, group, always_runs });
        signature
    }
}

/// A pass whose facts all hold. It still has to fit the collection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Candidate {
    /// Its position among the test's passes.
    pub position: usize,
    pub has_changed_imports: bool,
    session: u32,
    signature: u64,
    seconds: f32,
}

/// What the record says of one test.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Verdict {
    candidates: Vec<Candidate>,
    /// Why a pass has no candidate, as a position in [`Plan::reasons`].
    objection: Option<u32>,
    /// The time of its newest pass.
    seconds: Option<f32>,
}

/// Whether a test runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    /// With the reason.
    Run(String),
    /// With the time that it took when it passed.
    Unaffected(f32),
}

/// All that a worker needs to choose its tests.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    verdicts: Map<u64, Verdict>,
    reasons: Numbered<String>,
    sessions: Vec<Session>,
    /// The reason to run a test that the record lacks, if it is not that the test is new.
    pub(crate) lack_of_record: Option<String>,
    /// The test modules that need not be imported, each with the times of its tests.
    left_out: Map<Place, Vec<f32>>,
    /// Whether it is known without a collection that no test is to run.
    pub is_idle: bool,
    /// Whether the tests to run are known to take less time than loading them in more workers would.
    pub is_brief: bool,
}

impl Plan {
    pub(crate) fn new(record: &Record, validity: &mut Validity) -> Self {
        let sessions = record.sessions.iter().cloned().collect();
        let mut plan = Self { sessions, ..Self::default() };
        for (&key, test) in &record.tests {
            let mut candidates: Vec<Candidate> = Vec::new();
            let mut objections = Vec::new();
            for (position, pass) in test.passes.iter().enumerate() {
                let (session, signature) = (pass.basis.session, pass.signature);
                let covers = |it: &Candidate| {
                    (it.session, it.signature, it.has_changed_imports)
                        == (session, signature, false)
                };
                if candidates.iter().any(covers) {
                    continue;
                }
                if let Some(objection) = validity.objection(pass.basis) {
                    objections.push(objection);
                    continue;
                }
                let has_changed_imports = validity.impact(pass.basis.snapshot).has_changed_imports;
                let seconds = pass.seconds;
                candidates.push(Candidate {
                    position,
                    has_changed_imports,
                    session,
                    signature,
                    seconds,
                });
            }
            // After a revert, an older pass is closer to the present code than the newest.
            let closest = objections.iter().min_by_key(|it| it.distance).map(|it| &*it.reason);
            let reason = closest.or(test.passes.is_empty().then_some("it did not pass last time"));
            let objection = reason.map(|it| number(&mut plan.reasons, it.to_owned()));
            let seconds = test.passes.first().map(|pass| pass.seconds);
            plan.verdicts.insert(key, Verdict { candidates, objection, seconds });
        }
        plan
    }

    /// Leaves out the files that have no test to run. The listing must still be true.
    pub(crate) fn leave_out_files(&mut self, listing: &Listing) {
        let collected = &listing.collected;
        let mut times: Vec<_> = collected.files.iter().map(|_| Some(Vec::new())).collect();
        let choices = self.choose(collected);
        self.is_brief = self.seconds_of_chosen(collected, &choices) < BRIEF_SECONDS;
        for (test, choice) in collected.tests.iter().zip(choices) {
            match (choice, &mut times[test.file as usize]) {
                (Choice::Unaffected(seconds), Some(times)) => times.push(seconds),
                (_, times) => *times = None,
            }
        }
        self.is_idle = !times.is_empty() && times.iter().all(Option::is_some);
        if !self.is_idle {
            self.left_out = listing.independent.iter().map(|it| (it.clone(), Vec::new())).collect();
        }
        for (file, times) in collected.files.iter().zip(times) {
            match (file, times) {
                (Some(file), None) => drop(self.left_out.remove(file)),
                (Some(file), Some(times)) if self.is_idle || self.left_out.contains_key(file) => {
                    self.left_out.insert(file.clone(), times);
                }
                _ => {}
            }
        }
    }

    /// A test without a pass counts as the mean of the others.
    fn seconds_of_chosen(&self, collected: &Collected, choices: &[Choice]) -> f32 {
        let times = || collected.tests.iter().map(|test| self.verdicts.get(&test.key)?.seconds);
        let mean = times().flatten().sum::<f32>() / times().flatten().count() as f32;
        let chosen = times().zip(choices).filter(|(_, choice)| matches!(choice, Choice::Run(_)));
        chosen.map(|(seconds, _)| seconds.unwrap_or(mean)).sum()
    }

    pub(crate) fn leaves_out_files(&self) -> bool {
        self.is_idle || !self.left_out.is_empty()
    }

    /// The times of a file's tests, if the file need not be collected.
    pub fn left_out(&self, places: &Places, file: &Path) -> Option<&[f32]> {
        let times = places.place(file).and_then(|place| self.left_out.get(&place));
        times.map(Vec::as_slice).or(self.is_idle.then_some(&[]))
    }

    pub(crate) fn candidates(&self) -> impl Iterator<Item = (u64, &Candidate)> {
        self.verdicts.iter().flat_map(|(&key, it)| it.candidates.iter().map(move |it| (key, it)))
    }

    /// Why a candidate's session does not fit the collection, if it does not.
    pub(crate) fn misfit<'a>(
        &'a self,
        collected: &'a Collected,
    ) -> impl FnMut(&Candidate) -> Option<String> + 'a {
        let imports: Vec<u64> = collected.imports.iter().map(digest).collect();
        let mut known = Map::default();
        move |candidate| {
            let check = || {
                let session = &self.sessions[candidate.session as usize];
                let earlier: Set<_> = session.imports.iter().collect();
                let is_same = session.imports[..session.imports_at_collection] == imports;
                if session.options != collected.options {
                    Some("pytest's options changed".to_owned())
                } else if let Some(new) = imports.iter().position(|it| !earlier.contains(it)) {
                    Some(format!("{} is now imported", collected.imports[new]))
                } else if !candidate.has_changed_imports {
                    None
                } else if collected.modules.has_lost_a_submodule(&session.modules) {
                    Some("a submodule of a package is no longer imported".to_owned())
                } else {
                    (!is_same).then(|| "the imports, or their order, changed".to_owned())
                }
            };
            known
                .entry((candidate.session, candidate.has_changed_imports))
                .or_insert_with(check)
                .clone()
        }
    }

    pub fn choose(&self, collected: &Collected) -> Vec<Choice> {
        let mut misfit = self.misfit(collected);
        let mut choose = |test: &CollectedTest| {
            if test.always_runs {
                return Choice::Run("it is set to run always".into());
            }
            let Some(verdict) = self.verdicts.get(&test.key) else {
                return Choice::Run(self.lack_of_record.as_deref().unwrap_or("it is new").into());
            };
            let mut reason = verdict.objection.map(|it| self.reasons[it as usize].clone());
            for candidate in &verdict.candidates {
                let objection = misfit(candidate).or_else(|| {
                    (candidate.signature != test.signature)
                        .then(|| "its parameters, fixtures or marks changed".into())
                });
                if objection.is_none() {
                    return Choice::Unaffected(candidate.seconds);
                }
                reason = reason.or(objection);
            }
            Choice::Run(reason.expect("a test without candidates has an objection"))
        };
        let mut choices: Vec<_> = collected.tests.iter().map(&mut choose).collect();
        let groups = || collected.tests.iter().map(|test| test.group);
        let running = groups().zip(&choices).filter(|(_, it)| matches!(it, Choice::Run(_)));
        let running: Set<u32> = running.filter_map(|(group, _)| group).collect();
        for (group, choice) in groups().zip(&mut choices) {
            if matches!(choice, Choice::Unaffected(_))
                && group.is_some_and(|it| running.contains(&it))
            {
                *choice = Choice::Run("another test of its group runs".into());
            }
        }
        choices
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("plain data")
    }

    pub fn from_bytes(bytes: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }
}
