//! Keeps installed packages imported in a zygote process, so that a run forked from it starts fast.
//!
//! The zygote never imports the project. It is discarded whenever a new process might import
//! different modules, or import them differently.

use std::collections::BTreeSet;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use std::{fs, thread};

use serde::Deserialize;
use serde_json::json;
use tracing::debug;
use warden_process::{ChannelWriter, Program, Spawned, Spawner, Tree};

use crate::host::SharedState;
use crate::messages::ImportProfile;
use crate::run_loop::Input;
use crate::watcher::is_configuration;

/// What a zygote prints when it has finished importing.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PreloadResult {
    /// Importing this package had a side effect that a fork would lose or share, such as a thread.
    Unsafe(String),
    /// The files and folders that the zygote read, each with its mtime in nanoseconds.
    Ready(Vec<(PathBuf, u64)>),
}

/// A process that has imported the installed packages, and forks a controller on request.
pub struct Zygote {
    pub spawner: Spawner,
    profile: ImportProfile,
    mtimes: Vec<(PathBuf, u64)>,
    _tree: Tree,
}

impl Zygote {
    /// False if a run's `profile` shows that the project now sets something up before its imports.
    pub fn is_compatible_with(&self, profile: &ImportProfile) -> bool {
        profile.environment.is_subset(&self.profile.environment)
            && profile.barred.is_subset(&self.profile.barred)
    }

    /// Whether a file that the zygote read has changed, as happens when a package is installed.
    fn is_stale(&self) -> bool {
        self.mtimes.iter().any(|(path, recorded)| mtime(path) != Some(*recorded))
    }
}

/// Starts zygotes, and discards them when they are out of date.
pub struct Preloader {
    /// `None` if preloading is off.
    program: Option<Program>,
    /// The file that tells a new zygote what to import.
    module_list: PathBuf,
    shared: Arc<SharedState>,
    /// The profile that the newest zygote was started with.
    profile: Option<ImportProfile>,
    unsafe_packages: BTreeSet<String>,
    /// The number of the newest zygote. A result from an older one is ignored.
    latest_zygote: u64,
    /// A zygote that is still importing.
    loading: Option<(Tree, ChannelWriter)>,
    ready: Option<Rc<Zygote>>,
}

impl Preloader {
    pub fn new(mut program: Option<Program>, folder: &Path, shared: Arc<SharedState>) -> Self {
        let module_list = folder.join("modules");
        if let Some(program) = &mut program {
            program.args.push(module_list.clone().into());
        }
        Self {
            program,
            module_list,
            shared,
            profile: None,
            unsafe_packages: BTreeSet::new(),
            latest_zygote: 0,
            loading: None,
            ready: None,
        }
    }

    /// The zygote to fork the next run from, if one is ready and up to date.
    pub fn valid_zygote(&mut self) -> Option<Rc<Zygote>> {
        if self.ready.as_ref().is_some_and(|zygote| zygote.is_stale()) {
            debug!("discarding the zygote, because an installed file changed");
            self.discard();
        }
        self.ready.clone()
    }

    /// Drops the zygotes and their profile. The next run of the whole suite supplies a new profile.
    pub fn discard(&mut self) {
        self.profile = None;
        self.loading = None;
        self.ready = None;
    }

    /// Discards the zygote if saving these files may have changed what the project imports.
    pub fn handle_saved_files(&mut self, saved: &[PathBuf]) {
        let modules = self.profile.iter().flat_map(|profile| &profile.modules);
        let packages = modules.map(|module| top_level_package(module)).collect();
        if let Some(path) = saved.iter().find(|path| may_change_imports(path, &packages)) {
            debug!(?path, "discarding any zygote, because a saved file may change imports");
            self.discard();
        }
    }

    /// Starts a zygote for `profile`, unless the current one already has all of its modules.
    pub fn preload(&mut self, profile: ImportProfile, spawner: &Spawner) -> io::Result<()> {
        if let Some(current) = &self.profile {
            let loaded: BTreeSet<_> = current.modules.iter().collect();
            if profile.modules.iter().all(|module| loaded.contains(module)) {
                return Ok(());
            }
        }
        self.profile = Some(profile);
        self.start_zygote(spawner)
    }

    fn start_zygote(&mut self, spawner: &Spawner) -> io::Result<()> {
        let (Some(program), Some(profile)) = (&self.program, &self.profile) else { return Ok(()) };
        let barred: BTreeSet<_> = profile.barred.union(&self.unsafe_packages).collect();
        let list = json!({"modules": profile.modules, "barred": barred});
        fs::write(&self.module_list, list.to_string())?;
        debug!(modules = profile.modules.len(), ?barred, "starting a zygote");
        let Spawned { tree, writer, stdout, .. } = spawner.start(Some(program))?;
        self.loading = Some((tree, writer));
        self.latest_zygote += 1;
        let number = self.latest_zygote;
        let shared = Arc::clone(&self.shared);
        thread::Builder::new().spawn(move || {
            // Reads one value, without waiting for the end of the pipe.
            let mut results =
                serde_json::Deserializer::from_reader(BufReader::new(stdout)).into_iter();
            shared.send(Input::Preloaded(number, results.next().and_then(Result::ok)));
        })?;
        Ok(())
    }

    /// Takes a zygote that is ready into use, or starts another without the unsafe package.
    pub fn handle_result(
        &mut self,
        number: u64,
        result: Option<PreloadResult>,
        spawner: &Spawner,
    ) -> io::Result<()> {
        if number != self.latest_zygote {
            return Ok(());
        }
        let Some((tree, writer)) = self.loading.take() else { return Ok(()) };
        let Some(profile) = self.profile.clone() else { return Ok(()) };
        match result {
            Some(PreloadResult::Ready(mtimes)) => {
                debug!("the zygote is ready");
                let spawner = Spawner::from_template(writer)?;
                self.ready = Some(Rc::new(Zygote { spawner, profile, mtimes, _tree: tree }));
            }
            Some(PreloadResult::Unsafe(package)) => {
                debug!(package, "a package is unsafe to preload");
                // Retrying for a package that was barred already would never end.
                if self.unsafe_packages.insert(package) {
                    self.start_zygote(spawner)?;
                }
            }
            None => debug!("the zygote exited without a result"),
        }
        Ok(())
    }
}

fn mtime(path: &Path) -> Option<u64> {
    let modified = fs::metadata(path).ok()?.modified().ok()?;
    Some(modified.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64)
}

fn top_level_package(module: &str) -> &str {
    module.split('.').next().unwrap_or(module)
}

/// A conftest or a configuration file can affect any import, and a module of the project can shadow
/// a preloaded package of the same name.
fn may_change_imports(path: &Path, preloaded_packages: &BTreeSet<&str>) -> bool {
    let module = if path.ends_with("__init__.py") { path.parent() } else { Some(path) };
    let name = module.and_then(|module| module.file_stem()?.to_str());
    path.ends_with("conftest.py")
        || is_configuration(path)
        || name.is_some_and(|name| preloaded_packages.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_conftests_configuration_and_shadowing_modules_may_change_imports() {
        let packages = BTreeSet::from([top_level_package("numpy.linalg")]);
        for path in ["tests/conftest.py", "pyproject.toml", "src/numpy.py", "numpy/__init__.py"] {
            assert!(may_change_imports(Path::new(path), &packages), "{path}");
        }
        for path in ["tests/test_numpy.py", "app/__init__.py", "linalg.py", "my_conftest.py"] {
            assert!(!may_change_imports(Path::new(path), &packages), "{path}");
        }
    }
}
