//! Loading and saving the history on a thread, beside the run.
//!
//! Trouble with the file costs one warning, and never a result or a deadline.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use super::{Error, History, Results, Store};

/// One run's use of the history. The default has no file, and so is empty and saves nothing.
#[derive(Default)]
pub struct BackgroundHistory {
    loading: Option<JoinHandle<Loaded>>,
    file: Option<(PathBuf, Store)>,
    saving: Option<JoinHandle<Option<String>>>,
}

/// What the loading thread returns. `file` is `None` if no file can be used.
#[derive(Default)]
struct Loaded {
    history: History,
    file: Option<(PathBuf, Store)>,
    warning: Option<String>,
}

impl BackgroundHistory {
    pub fn start_loading(path: PathBuf) -> Self {
        Self { loading: Some(thread::spawn(move || load(&path))), ..Self::default() }
    }

    /// Waits for the history. With it may come a warning for the user.
    pub fn finish_loading(&mut self) -> (History, Option<String>) {
        let loaded = self.loading.take().and_then(|thread| thread.join().ok()).unwrap_or_default();
        self.file = loaded.file;
        (loaded.history, loaded.warning)
    }

    pub fn start_saving(&mut self, results: Results) {
        let Some((path, mut store)) = self.file.take() else { return };
        self.saving = Some(thread::spawn(move || {
            let error = store.save(results).err()?;
            Some(format!("cannot save the history at {}: {error}", path.display()))
        }));
    }

    /// Waits until the history is saved. Returns a warning if that failed.
    pub fn finish_saving(&mut self) -> Option<String> {
        self.saving.take()?.join().ok()?
    }
}

fn open(path: &Path, warning: Option<String>) -> Result<Loaded, Error> {
    let store = Store::open(path)?;
    Ok(Loaded { history: store.load()?, file: Some((path.to_owned(), store)), warning })
}

fn unusable(path: &Path, error: &Error) -> Loaded {
    let warning = format!("cannot use the history at {}: {error}", path.display());
    Loaded { warning: Some(warning), ..Loaded::default() }
}

/// A file that can never be used may be someone's data, so it stays, and a fallback is used.
fn load(path: &Path) -> Loaded {
    match open(path, None) {
        Ok(loaded) => loaded,
        Err(error) if error.is_permanent() => {
            let fallback = path.with_extension("warden.sqlite3");
            let (path, shown) = (path.display(), fallback.display());
            let warning = format!("{path} is left alone ({error}); history is kept in {shown}");
            load_fallback(&fallback, (!fallback.exists()).then_some(warning))
        }
        Err(error) => unusable(path, &error),
    }
}

/// The fallback's name is pytest-warden's own, so a damaged one can be set aside.
fn load_fallback(path: &Path, warning: Option<String>) -> Loaded {
    let start_afresh = |error: &Error| {
        let aside = path.with_extension("damaged");
        fs::rename(path, &aside)?;
        let (shown, aside) = (path.display(), aside.display());
        open(path, Some(format!("{shown} is damaged ({error}), and was moved to {aside}")))
    };
    open(path, warning)
        .or_else(|error| if error.is_damaged() { start_afresh(&error) } else { Err(error) })
        .unwrap_or_else(|error| unusable(path, &error))
}
