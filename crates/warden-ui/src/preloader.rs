//! Keeping installed packages imported in a zygote, from which runs are forked.
//!
//! The zygote never imports the project. It is dropped at the first doubt that a fresh process
//! would import the same things in the same way.

use std::collections::BTreeSet;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use std::{fs, thread};

use serde::Deserialize;
use serde_json::json;
use warden_process::{ChannelWriter, Program, Spawned, Spawner, Tree};

use crate::host::Shared;
use crate::messages::ImportProfile;
use crate::run_loop::Input;
use crate::watcher::is_configuration;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Importing this package did something that a fork would lose, or share.
    Unsafe(String),
    /// The files and folders that it has read, each with its time of change in nanoseconds.
    Ready(Vec<(PathBuf, u64)>),
}

pub struct Zygote {
    pub spawner: Spawner,
    pub learnt: ImportProfile,
    stamps: Vec<(PathBuf, u64)>,
    _tree: Tree,
}

impl Zygote {
    /// False if a run shows that the project now sets something up before its imports.
    pub fn suits(&self, seen: &ImportProfile) -> bool {
        seen.environment.is_subset(&self.learnt.environment)
            && seen.barred.is_subset(&self.learnt.barred)
    }

    fn is_fresh(&self) -> bool {
        let changed =
            |path| fs::metadata(path).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
        self.stamps
            .iter()
            .all(|(path, at)| changed(path).is_some_and(|now| now.as_nanos() as u64 == *at))
    }
}

pub struct Preloader {
    program: Option<Program>,
    list: PathBuf,
    shared: Arc<Shared>,
    learnt: Option<ImportProfile>,
    unsafe_packages: BTreeSet<String>,
    started: u64,
    loading: Option<(Tree, ChannelWriter)>,
    ready: Option<Rc<Zygote>>,
}

fn package(module: &str) -> &str {
    module.split('.').next().unwrap_or(module)
}

impl Preloader {
    pub fn new(mut program: Option<Program>, folder: &Path, shared: Arc<Shared>) -> Self {
        let list = folder.join("modules");
        if let Some(program) = &mut program {
            program.args.push(list.clone().into());
        }
        let (learnt, unsafe_packages, started, loading, ready) = Default::default();
        Self { program, list, shared, learnt, unsafe_packages, started, loading, ready }
    }

    pub fn fresh(&mut self) -> Option<Rc<Zygote>> {
        if self.ready.as_ref().is_some_and(|zygote| !zygote.is_fresh()) {
            self.forget();
        }
        self.ready.clone()
    }

    pub fn forget(&mut self) {
        (self.learnt, self.loading, self.ready) = (None, None, None);
    }

    /// A conftest can prepare any import, and a new module can take an installed one's name.
    pub fn mind(&mut self, saved: &[PathBuf]) {
        let modules = self.learnt.iter().flat_map(|learnt| &learnt.modules);
        let packages: BTreeSet<_> = modules.map(|module| package(module)).collect();
        let shadows = |path: &Path| {
            let module = if path.ends_with("__init__.py") { path.parent() } else { Some(path) };
            module.and_then(|path| path.file_stem()?.to_str()).is_some_and(|n| packages.contains(n))
        };
        if saved.iter().any(|p| p.ends_with("conftest.py") || is_configuration(p) || shadows(p)) {
            self.forget();
        }
    }

    pub fn learn(&mut self, learnt: ImportProfile, root: &Spawner) -> io::Result<()> {
        let known = self.learnt.as_ref().map(|known| known.modules.iter().collect::<BTreeSet<_>>());
        if known.is_some_and(|known| learnt.modules.iter().all(|module| known.contains(module))) {
            return Ok(());
        }
        self.learnt = Some(learnt);
        self.start(root)
    }

    fn start(&mut self, root: &Spawner) -> io::Result<()> {
        let (Some(program), Some(learnt)) = (&self.program, &self.learnt) else { return Ok(()) };
        let barred: BTreeSet<_> = learnt.barred.union(&self.unsafe_packages).collect();
        fs::write(&self.list, json!({"modules": learnt.modules, "barred": barred}).to_string())?;
        let Spawned { tree, writer, stdout, .. } = root.start(Some(program))?;
        self.loading = Some((tree, writer));
        self.started += 1;
        let (number, shared) = (self.started, Arc::clone(&self.shared));
        thread::Builder::new().spawn(move || {
            let mut answers =
                serde_json::Deserializer::from_reader(BufReader::new(stdout)).into_iter();
            shared.tell(Input::Zygote(number, answers.next().and_then(Result::ok)));
        })?;
        Ok(())
    }

    pub fn hear(&mut self, number: u64, answer: Option<Answer>, root: &Spawner) -> io::Result<()> {
        let loading = self.loading.take_if(|_| number == self.started);
        let Some(((tree, writer), learnt)) = loading.zip(self.learnt.clone()) else {
            return Ok(());
        };
        match answer {
            Some(Answer::Ready(stamps)) => {
                let spawner = Spawner::from_template(writer)?;
                self.ready = Some(Rc::new(Zygote { spawner, learnt, stamps, _tree: tree }));
            }
            Some(Answer::Unsafe(package)) if self.unsafe_packages.insert(package.clone()) => {
                self.start(root)?;
            }
            _ => {}
        }
        Ok(())
    }
}
