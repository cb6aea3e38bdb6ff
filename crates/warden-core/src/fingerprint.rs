//! Decides whether forks of a loaded worker would equal workers that load the suite themselves.
//!
//! Two workers have loaded the suite independently, under different names. Whatever differs between
//! them is something that each worker should have for itself, and that forks would wrongly share.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

/// A summary of one worker's global state after collection.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprint {
    /// A reason not to fork that needs no comparison, such as a running thread.
    pub obstacle: Option<Obstacle>,
    pub owners: Vec<Owner>,
    /// A digest of each random generator's state.
    pub generators: Vec<u64>,
}

/// A name, such as `conftest.PORT`, with a digest of the values that are reached through it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub name: String,
    pub digest: u64,
    pub in_project: bool,
}

/// Why a worker cannot be forked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obstacle {
    pub text: String,
    /// Whether the obstacle is in code that the user can change.
    pub in_project: bool,
}

/// Checks that `template` may be forked. Returns the indexes of the generators that each fork must
/// reseed, or the obstacle. An obstacle in the project is preferred to one in a library.
pub fn compare(other: &Fingerprint, template: &Fingerprint) -> Result<Vec<usize>, Obstacle> {
    let found = [&template.obstacle, &other.obstacle].into_iter().flatten().cloned();
    let differences = differing(template, other).chain(differing(other, template));
    let obstacles = found.chain(differences.map(|owner| Obstacle {
        text: format!("{} differs between workers", owner.name),
        in_project: owner.in_project,
    }));
    if let Some(obstacle) = obstacles.min_by_key(|obstacle| !obstacle.in_project) {
        return Err(obstacle);
    }
    let seeded: HashSet<_> = other.generators.iter().collect();
    let generators = template.generators.iter().enumerate();
    Ok(generators.filter(|(_, state)| !seeded.contains(state)).map(|(at, _)| at).collect())
}

/// The owners in `these` that `others` lacks, or has with other values.
fn differing<'a>(
    these: &'a Fingerprint,
    others: &'a Fingerprint,
) -> impl Iterator<Item = &'a Owner> {
    let mut digests = HashMap::<_, Vec<_>>::new();
    for owner in &others.owners {
        digests.entry(&owner.name).or_default().push(owner.digest);
    }
    let agrees = move |o: &Owner| digests.get(&o.name).is_some_and(|d| d.contains(&o.digest));
    these.owners.iter().filter(move |owner| !agrees(owner))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(owners: &[(&str, u64)], generators: &[u64]) -> Fingerprint {
        let owner = |&(name, digest): &(&str, u64)| Owner {
            name: name.into(),
            digest,
            in_project: name.starts_with("conftest"),
        };
        let owners = owners.iter().map(owner).collect();
        Fingerprint { obstacle: None, owners, generators: generators.into() }
    }

    #[test]
    fn only_generators_that_differ_are_reseeded() {
        let (first, second) = (load(&[("a.X", 1)], &[7, 8]), load(&[("a.X", 1)], &[9, 7]));
        assert_eq!(compare(&first, &second), Ok(vec![0]));
    }

    #[test]
    fn the_projects_difference_is_named_before_a_librarys() {
        let first = load(&[("library.T", 1), ("conftest.PORT", 2)], &[]);
        let second = load(&[("library.T", 3), ("conftest.PORT", 4)], &[]);
        let text = "conftest.PORT differs between workers".into();
        assert_eq!(compare(&first, &second), Err(Obstacle { text, in_project: true }));
    }

    #[test]
    fn a_name_that_only_one_load_has_is_a_difference() {
        let (with, without) = (load(&[("a.X", 1)], &[]), load(&[], &[]));
        assert!(compare(&with, &without).is_err());
        assert!(compare(&without, &with).is_err());
    }
}
