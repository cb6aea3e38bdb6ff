//! Loading and saving beside the run. Trouble costs one warning, never a result or a deadline.

use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use super::{Error, History, Results, Store};
use crate::Event;

type Loaded = (Option<String>, Result<(Store, History), Error>);

#[derive(Default)]
pub(crate) struct Keeping {
    path: PathBuf,
    loading: Option<JoinHandle<Loaded>>,
    store: Option<Store>,
    saving: Option<JoinHandle<Result<(), Error>>>,
    warned: bool,
}

impl Keeping {
    pub fn load(path: Option<PathBuf>) -> Self {
        let Some(path) = path else { return Self::default() };
        let wanted = path.clone();
        let load = move || {
            let open = |path| Store::open(path).and_then(|s| s.load().map(|history| (s, history)));
            match open(&wanted) {
                Err(error) if error.is_lasting() => {
                    let beside = wanted.with_extension("warden.sqlite3");
                    let (wanted, shown) = (wanted.display(), beside.display());
                    let text =
                        format!("{wanted} is left alone ({error}); history is kept in {shown}");
                    ((!beside.exists()).then_some(text), open(&beside))
                }
                opened => (None, opened),
            }
        };
        Self { path, loading: Some(thread::spawn(load)), ..Self::default() }
    }

    pub fn loaded(&mut self, events: &mut Vec<Event>) -> History {
        let Some(Ok((moved, opened))) = self.loading.take().map(JoinHandle::join) else {
            return History::default();
        };
        match opened {
            Ok((store, history)) => {
                moved.inspect(|text| self.warn(text.clone(), events));
                self.store = Some(store);
                history
            }
            Err(error) => {
                self.warn(
                    format!("cannot use the history at {}: {error}", self.path.display()),
                    events,
                );
                History::default()
            }
        }
    }

    /// Only the first call saves.
    pub fn save(&mut self, results: impl FnOnce() -> Results) {
        if let Some(mut store) = self.store.take() {
            let results = results();
            self.saving = Some(thread::spawn(move || store.save(results)));
        }
    }

    pub fn saved(&mut self, events: &mut Vec<Event>) {
        if let Some(Ok(Err(error))) = self.saving.take().map(JoinHandle::join) {
            self.warn(
                format!("cannot save the history at {}: {error}", self.path.display()),
                events,
            );
        }
    }

    fn warn(&mut self, text: String, events: &mut Vec<Event>) {
        if !std::mem::replace(&mut self.warned, true) {
            events.push(Event::Warning { text });
        }
    }
}
