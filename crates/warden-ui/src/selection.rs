//! Which tests a run is asked to run.

use std::collections::BTreeSet;

use serde::Serialize;

/// Why a run starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The user has asked for it.
    #[default]
    Request,
    /// A file was saved. Only such a run starts with earlier failures and saved files.
    Save,
    /// The run before it was reordered or narrowed, and so gave no verdict.
    Confirmation,
}

/// The tests of one run. Without `nodes`, the whole suite.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Selection {
    /// The node ids of tests, classes, files or folders.
    pub nodes: BTreeSet<String>,
    /// Whether the run waits for a debugger.
    pub debug: bool,
    pub reason: Reason,
}

impl Selection {
    pub fn whole_suite(reason: Reason) -> Self {
        Self { reason, ..Self::default() }
    }

    pub fn of(nodes: impl IntoIterator<Item = String>) -> Self {
        let nodes: BTreeSet<_> = nodes.into_iter().collect();
        // pytest gives the session the id "", and the rootdir the id ".".
        let has_root = nodes.contains("") || nodes.contains(".");
        Self { nodes: if has_root { BTreeSet::new() } else { nodes }, ..Self::default() }
    }

    pub fn is_whole_suite(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn contains(&self, id: &str) -> bool {
        self.is_whole_suite() || enclosing_nodes(id).any(|node| self.nodes.contains(node))
    }

    /// Adds the tests of `other`. Returns it instead if it needs a run of its own.
    pub fn absorb(&mut self, other: Self) -> Option<Self> {
        if self.debug || other.debug {
            return (*self != other).then_some(other);
        }
        if other.is_whole_suite() {
            *self = other;
        } else if !self.is_whole_suite() {
            self.nodes.extend(other.nodes);
        }
        None
    }
}

/// The id itself, and those of the classes, file and folders that it is in.
pub fn enclosing_nodes(id: &str) -> impl Iterator<Item = &str> {
    let ends = id.match_indices("::").chain(id.match_indices('/')).map(|(end, _)| end);
    ends.map(|end| &id[..end]).chain([id])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(nodes: &[&str]) -> Selection {
        Selection::of(nodes.iter().map(ToString::to_string))
    }

    #[test]
    fn a_node_contains_only_what_is_inside_it() {
        let id = "tests/a.py::Class::test";
        for node in ["", ".", "tests", "tests/a.py", "tests/a.py::Class", id] {
            assert!(of(&[node]).contains(id), "{node}");
        }
        for node in ["test", "a.py", "tests/a.py::Cl", "tests/a.py::Class::test[1]"] {
            assert!(!of(&[node]).contains(id), "{node}");
        }
    }

    #[test]
    fn reruns_that_wait_become_one_run_unless_they_debug() {
        let mut waiting = of(&["a"]);
        assert_eq!(waiting.absorb(of(&["b"])), None);
        assert_eq!(waiting, of(&["a", "b"]));
        assert!(waiting.absorb(Selection { debug: true, ..of(&["a"]) }).is_some());
        waiting.absorb(of(&[]));
        waiting.absorb(of(&["c"]));
        assert!(waiting.is_whole_suite());
    }

    #[test]
    fn rerun_all_keeps_pytests_order_even_if_a_save_waits() {
        let mut waiting = Selection::whole_suite(Reason::Save);
        waiting.absorb(Selection::default());
        assert_eq!(waiting.reason, Reason::Request);
    }
}
