//! The controller's part: checking the record before a run, and bringing it up to date after.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use warden_store::stamp::now;

use crate::fact::{Fact, Input};
use crate::inputs::{Inputs, UNKNOWN};
use crate::log::{self, Use};
use crate::native_opens::NativeOpens;
use crate::plan::{Collected, Plan};
use crate::record::{self, Basis, Listing, Pass, Record, Session, Snapshot};
use crate::resolve::{Observations, Resolver};
use crate::validity::{Sources, Validity};
use crate::{Map, Set, digest, number, parsed, stored};

const SECONDS_PER_DAY: f64 = 86_400.0;

/// How the tests of a run have ended, by their ids.
#[derive(Default)]
pub struct Outcomes {
    /// With their times.
    pub passed: Vec<(String, f32)>,
    pub failed: Vec<String>,
}

/// One run's use of the record.
pub struct Selection {
    pub inputs: Inputs,
    pub plan: Plan,
    /// When the run began, in seconds since 1970.
    pub began: f64,
    /// The source files that differ from the record's, whose bytecode may be out of date.
    pub changed_files: Vec<PathBuf>,
    record: Record,
    /// That of the file as it was read. `None` if there was no usable one.
    checksum: Option<u64>,
    sources: Sources,
    command: Option<u64>,
    native_opens: Option<NativeOpens>,
    declared: Vec<Use>,
    log: Option<File>,
}

impl Selection {
    /// Reads and checks the record. With a `command`, its earlier collection can spare imports.
    pub fn new(
        mut inputs: Inputs,
        command: Option<&str>,
        compiles: &dyn Fn(&Path) -> bool,
    ) -> Self {
        let (began, path) = (now(), inputs.places.record.clone());
        let (mut record, checksum, lack) = match Record::read(&path) {
            Ok(Some((record, checksum))) => (record, Some(checksum), None),
            Ok(None) => (Record::default(), None, Some("there is no record yet".into())),
            Err(error) => {
                (Record::default(), None, Some(format!("cannot use {}: {error}", path.display())))
            }
        };
        inputs.digests = std::mem::take(&mut record.digests);
        let command = command.map(|command| digest(&inputs.places.portable(command)));
        let mut validity = Validity::new(&record, &mut inputs, compiles);
        let mut plan = Plan::new(&record, &mut validity);
        plan.lack_of_record = lack;
        tracing::debug!("changed: the record was checked in {:.3} s", now() - began);
        if let Some(listing) = record.listings.iter().find(|it| Some(it.command) == command)
            && !validity.impact(listing.basis.snapshot).has_changed_statements
        {
            match validity.objection(listing.basis) {
                None => plan.leave_out_files(listing),
                Some(it) => tracing::debug!("changed: every file is collected, as {}", it.reason),
            }
        }
        let Validity { sources, mut changed_files, .. } = validity;
        changed_files.sort();
        changed_files.dedup();
        let (native_opens, declared, log) = (None, Vec::new(), None);
        Self {
            inputs,
            plan,
            began,
            changed_files,
            record,
            checksum,
            sources,
            command,
            native_opens,
            declared,
            log,
        }
    }

    /// Call this before the project's code runs. Every test depends on the files and `$VARIABLES`
    /// in `declared`.
    pub fn start_recording(&mut self, declared: &[String]) -> Result<(), globset::Error> {
        crate::place::globs(declared.iter().map(String::as_str))?;
        let opens = NativeOpens::start(&self.inputs.places);
        let settings = self.inputs.settings.keys().cloned().map(Input::Setting);
        let declared = declared.iter().map(|text| match text.strip_prefix('$') {
            Some(name) => Input::Variable(name.into()),
            None => Input::Pattern(text.clone()),
        });
        // Native code may reach a file through a link.
        let links =
            opens.links.iter().filter_map(|it| self.inputs.places.place(it)).map(Input::Kind);
        self.inputs.opens.clear();
        for input in settings.chain(declared).chain(links).collect::<Vec<_>>() {
            let value = self.inputs.value(&input);
            self.declared.push(Use::Fact(Fact::Input(input, value)));
        }
        self.native_opens = Some(opens);
        Ok(())
    }

    /// Keeps the log open, so that it can be read after its folder has been removed.
    pub fn follow(&mut self, log: &Path) -> io::Result<()> {
        self.native_opens.iter_mut().for_each(NativeOpens::follow);
        self.log = Some(File::open(log)?);
        Ok(())
    }

    /// Stores the run's outcomes. Returns why its passes were left out, if they were.
    ///
    /// The caller holds a lock, since another run may be saving too.
    pub fn save(mut self, outcomes: &Outcomes) -> io::Result<Option<String>> {
        let (start, path) = (now(), self.inputs.places.record.clone());
        let is_as_read = match Record::read(&path) {
            // Such a file is not ours to replace.
            Err(stored::Error::Foreign) => return Ok(None),
            Ok(Some((record, checksum))) if Some(checksum) != self.checksum => {
                self.record = record;
                false
            }
            _ => true,
        };
        let today = (self.began / SECONDS_PER_DAY) as u32;
        let observed = self.observations();
        let mut current = u32::MAX;
        if let Ok((run, collected)) = &observed {
            current = self.add_snapshot(run, collected, is_as_read);
            self.add_passes(run, collected, current, outcomes);
            let listed = self.record.listings.iter().find(|it| Some(it.command) == self.command);
            for test in listed.iter().flat_map(|it| &it.collected.tests).chain(&collected.tests) {
                self.record.tests.entry(test.key).and_modify(|test| test.day = today);
            }
        }
        for nodeid in &outcomes.failed {
            let failed = record::Test { passes: Vec::new(), day: today };
            self.record.tests.insert(self.inputs.places.test_key(nodeid), failed);
        }
        self.record.digests = self.inputs.digests;
        let record = self.record.pruned(today, current);
        record.write(&path)?;
        let problem = match observed {
            Ok((mut run, _)) if run.has_parsed_more => {
                run.parsed.retain(|digest, _| record.outlines.contains_key(digest));
                parsed::write(&path, &run.parsed)?;
                None
            }
            observed => observed.err(),
        };
        tracing::debug!("changed: the record was saved in {:.3} s", now() - start);
        Ok(problem.filter(|_| !outcomes.passed.is_empty()))
    }

    fn observations(&mut self) -> Result<(Observations, Collected), String> {
        let log = self.log.as_mut().ok_or("the run has no log")?;
        let chunks = log::read(log).map_err(|error| format!("its log is damaged: {error}"))?;
        let mut run = Observations::join(chunks, parsed::read(&self.inputs.places.record));
        if run.sources.values().any(|source| !run.parsed.contains_key(&source.digest)) {
            return Err("another run has replaced the parsed sources".into());
        }
        let collected = run.collected.take().ok_or("no worker finished collecting")?;
        let differs = |(place, it): &(&_, &log::Source)| {
            self.sources.digests.get(*place).is_some_and(|&digest| digest != it.digest)
        };
        if let Some(file) =
            run.sources.iter().find(differs).map(|it| it.0).or(run.saved_file.as_ref())
        {
            return Err(format!("{file} was saved while the run loaded it"));
        }
        for (place, count) in self.inputs.opens.drain() {
            *run.opens.entry(place).or_default() += count;
        }
        let opens = self.native_opens.take().ok_or("the run was not observed")?;
        for opened in opens.finish(&self.inputs.places, &run.opens, self.began) {
            if !opened.is_changed {
                run.add_to_session(Use::Later(Input::Contents(opened.place)));
            } else if !run.is_written(&opened.place) {
                run.add_to_session(Use::Fact(Fact::Input(Input::Contents(opened.place), UNKNOWN)));
            }
        }
        self.declared.drain(..).for_each(|used| run.add_to_session(used));
        self.inputs.refresh();
        Ok((run, collected))
    }

    /// Stores the present source, and moves the passes that are still valid on to it.
    fn add_snapshot(&mut self, run: &Observations, collected: &Collected, is_as_read: bool) -> u32 {
        let record = &mut self.record;
        let mut misfit = self.plan.misfit(collected);
        let valid = self.plan.candidates().filter(|(_, it)| {
            // A collection of other tests says nothing about the effect of changed imports.
            is_as_read && (!it.has_changed_imports || misfit(it).is_none())
        });
        let valid: Vec<_> = valid.map(|(key, candidate)| (key, candidate.position)).collect();
        let basis = |&(key, position): &(u64, usize)| record.tests[&key].passes[position].basis;
        let earlier: Set<u32> = valid.iter().map(|it| basis(it).snapshot).collect();

        let mut snapshot = Snapshot::new();
        let parsed = self.sources.outlines.drain().filter_map(|(digest, it)| Some((digest, it?)));
        record.outlines.extend(parsed);
        for (place, &(role, _)) in earlier.iter().flat_map(|&it| &record.snapshots[it as usize]) {
            let digest = self.sources.digests[place];
            if record.outlines.contains_key(&digest) {
                snapshot.insert(place.clone(), (role, digest));
            }
        }
        for source in run.sources.values() {
            snapshot.insert(source.place.clone(), (source.role, source.digest));
            // The stored outline may be that of an earlier release.
            let outline = run.parsed[&source.digest].outline.clone();
            record.outlines.insert(source.digest, outline);
        }
        let snapshot = number(&mut record.snapshots, snapshot);
        for (key, position) in valid {
            let test = record.tests.get_mut(&key).expect("a candidate is from the record");
            test.passes[position].basis.snapshot = snapshot;
        }
        snapshot
    }

    fn add_passes(
        &mut self,
        run: &Observations,
        collected: &Collected,
        snapshot: u32,
        outcomes: &Outcomes,
    ) {
        let key =
            |(nodeid, seconds): &(String, f32)| (self.inputs.places.test_key(nodeid), *seconds);
        let seconds: Map<u64, f32> = outcomes.passed.iter().map(key).collect();
        let mut resolver = Resolver::new(run, &mut self.record, &mut self.inputs, self.began);
        let tests = resolver.tests(|key| seconds.contains_key(&key));
        let is_listed = collected.is_repeatable && !self.plan.leaves_out_files();
        let collection = resolver.collection().filter(|_| is_listed);

        let record = &mut self.record;
        let imports: crate::Numbered<_> = collected.imports.iter().chain(&run.imports).collect();
        let session = Session {
            options: collected.options,
            imports: imports.into_iter().map(digest).collect(),
            imports_at_collection: collected.imports.len(),
            modules: collected.modules.clone(),
        };
        let session = number(&mut record.sessions, session);
        for (key, signature, group) in tests {
            let basis = Basis { snapshot, session, group };
            let passes = &mut record.tests.entry(key).or_default().passes;
            passes.insert(0, Pass { basis, signature, seconds: seconds[&key] });
            passes.truncate(record::PASSES_PER_TEST);
        }
        if let (Some(command), Some(group)) = (self.command, collection) {
            let (basis, independent) =
                (Basis { snapshot, session, group }, run.independent_modules());
            record.listings.retain(|listing| listing.command != command);
            let collected = collected.clone();
            record.listings.insert(0, Listing { command, basis, collected, independent });
            record.listings.truncate(record::LISTINGS);
        }
    }
}
