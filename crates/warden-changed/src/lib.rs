//! What each test depends on, and which tests a change can affect. `docs/changed.md` has the rules.
//!
//! A [`Recorder`] in each process of a run appends what it observes to one log. After the run, the
//! controller's [`Selection`] turns the log into the facts that each passed test relies on, and stores
//! them. Before the next run it checks those facts, and gives the workers a [`Plan`].

mod fact;
mod impact;
mod inputs;
mod log;
mod native_opens;
mod outline;
mod parsed;
mod place;
mod plan;
mod record;
mod recorder;
mod resolve;
mod selection;
mod stored;
mod submodules;
mod validity;

pub use fact::Role;
pub use inputs::Inputs;
pub use outline::library;
pub use place::Places;
pub use plan::{Choice, Collected, Plan};
pub use recorder::{Access, Arguments, Cause, Code, Keepers, Recorder};
pub use selection::{Outcomes, Selection};
pub use submodules::Modules;

pub(crate) type Map<K, V> = foldhash::HashMap<K, V>;
pub(crate) type Set<T> = foldhash::HashSet<T>;
/// Gives each distinct value a number, in the order of their arrival.
pub(crate) type Numbered<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

pub(crate) fn number<T: std::hash::Hash + Eq>(table: &mut Numbered<T>, value: T) -> u32 {
    table.insert_full(value).0 as u32
}

/// A digest that is the same in every process and release.
pub(crate) fn digest(value: &(impl serde::Serialize + ?Sized)) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&postcard::to_stdvec(value).expect("plain data"))
}
