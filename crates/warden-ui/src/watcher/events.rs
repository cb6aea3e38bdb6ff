//! The system's file events. They only make the next scan come sooner, so losing them loses no save.

use std::collections::HashSet;
use std::path::PathBuf;

use notify::event::ModifyKind;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

/// A subscription to the events of a set of folders.
pub struct Events {
    /// `None` if the system has refused, as it does at its limit of inotify instances.
    backend: Option<RecommendedWatcher>,
    folders: HashSet<PathBuf>,
}

impl Events {
    /// Another thread calls `on_event`.
    pub fn start(on_event: impl Fn() + Send + 'static) -> Self {
        let backend = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| is_read(event.kind)) {
                on_event();
            }
        });
        Self { backend: backend.ok(), folders: HashSet::new() }
    }

    /// Adds the folders that are new since the last call.
    pub fn watch(&mut self, folders: Vec<PathBuf>) {
        let Some(backend) = &mut self.backend else { return };
        for folder in folders.iter().filter(|folder| !self.folders.contains(*folder)) {
            let _ = backend.watch(folder, RecursiveMode::NonRecursive);
        }
        self.folders = folders.into_iter().collect();
    }
}

/// Whether an event may only mean that a file was read. Outside Linux, a read can be reported as a
/// change of metadata.
fn is_read(kind: EventKind) -> bool {
    let is_metadata = matches!(kind, EventKind::Modify(ModifyKind::Metadata(_)));
    kind.is_access() || (is_metadata && cfg!(not(target_os = "linux")))
}
