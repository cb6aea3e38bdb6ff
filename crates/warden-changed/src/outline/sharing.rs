//! Finds the functions that can do work in one test, and keep the result for another.

use std::collections::BTreeSet;

use ruff_python_ast::StmtFunctionDef;
use serde::{Deserialize, Serialize};

use super::known_names;
use super::name::{Name, sorted};
use super::scan::Scan;
use super::syntax::last_word;
use super::target::{Action, Lifetime, Target};
use crate::Set;

/// How a function takes part in work that is done once for several tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sharing {
    pub keeps: Keeps,
    /// Whether the functions that are nested in it can keep work too.
    pub keeps_in_nested: bool,
    /// False if it stores only before it calls anything, as a counter or a flag is set.
    pub keeps_calls: bool,
    /// The identifiers in the function, by which it may reach what others have kept.
    pub words: Vec<Name>,
    pub reads_line_numbers: bool,
    /// For a constructor: its class, and the attributes that it sets.
    pub constructs: Vec<Name>,
}

/// Who may get what a function has computed, without running the code that computed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keeps {
    Nothing,
    /// Tests that run the function, or code with one of these words. The work is in a global, a
    /// class or a closure.
    InProgram(Vec<Name>),
    /// The work is in objects, under the attributes in `words`. It reaches another test only if such
    /// an object can outlive a test.
    InObjects {
        words: Vec<Name>,
        holders: Holders,
    },
    /// Any test, since a call that is answered from the cache leaves no trace.
    ForAll,
}

impl Keeps {
    pub fn is_in_arguments(&self) -> bool {
        matches!(self, Self::InObjects { holders: Holders::Arguments(_), .. })
    }

    /// The globals or attributes that have the work.
    pub fn words(&self) -> &[Name] {
        match self {
            Self::InProgram(words) | Self::InObjects { words, .. } => words,
            Self::Nothing | Self::ForAll => &[],
        }
    }
}

/// The objects in which a function keeps its work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holders {
    /// Each path is a parameter, and the attributes that lead from it to such an object. So each call
    /// shows whether the running test has made the objects.
    Arguments(Vec<Vec<String>>),
    /// Only their classes or attributes are known.
    Named(Vec<Name>),
}

const CONSTRUCTORS: [&str; 3] = ["__init__", "__post_init__", "__setstate__"];

/// A function, the scan of its body, and its class.
pub type Scanned<'a> = (&'a StmtFunctionDef, Scan<'a>, Option<Name>);

/// The words that a file binds.
pub struct Globals {
    /// Other than by importing them.
    pub own: Set<Name>,
    /// By `import module`.
    pub modules: Set<Name>,
}

pub fn of_functions(functions: Vec<Scanned>, globals: &Globals) -> Vec<Sharing> {
    let describe = |(function, scan, class): Scanned| {
        let checks = Checks::of(&scan);
        let kept = kept_targets(function, &scan, &checks, globals);
        let declared = keeps_by_declaration(function, class);
        // The condition itself may run a property.
        let follows_work = |it: &&Target| it.follows_work || checks.cover(it);
        Sharing {
            keeps_calls: declared.is_some() || kept.iter().any(follows_work),
            keeps: declared.unwrap_or_else(|| keeps(function, &scan, &kept, class)),
            keeps_in_nested: kept.iter().any(|target| target.depth > 1),
            constructs: match function.name.as_str() {
                "__init__" => {
                    let writes = scan.actions.iter().filter(|(action, _)| *action == Action::Write);
                    sorted(writes.filter_map(|(_, it)| it.attribute().map(Name::word)).chain(class))
                }
                _ => Vec::new(),
            },
            words: sorted(scan.words),
            reads_line_numbers: scan.reads_line_numbers,
        }
    };
    functions.into_iter().map(describe).collect()
}

/// What the function's decorators say, if they say anything.
fn keeps_by_declaration(function: &StmtFunctionDef, class: Option<Name>) -> Option<Keeps> {
    let mut decorators = function.decorator_list.iter().map(|it| last_word(&it.expression));
    let cache = decorators.find(|decorator| known_names::is_cache(decorator))?;
    let is_property = ["prop", "readonly", "reify"].iter().any(|part| cache.contains(part));
    let words = vec![Name::word(&function.name)];
    Some(match class {
        _ if !is_property => Keeps::ForAll,
        Some(class) => Keeps::InObjects { words, holders: Holders::Named(vec![class]) },
        None => Keeps::InProgram(words),
    })
}

/// The keys of what a function's conditions look at.
struct Checks(Set<(Name, Option<Name>)>);

impl Checks {
    fn of(scan: &Scan) -> Self {
        let checks = scan.actions.iter().filter(|(action, _)| *action == Action::Check);
        Self(checks.map(|(_, target)| target.key()).collect())
    }

    /// A check of one local object says nothing about another.
    fn cover(&self, target: &Target) -> bool {
        self.0.contains(&target.key()) || self.0.contains(&(target.word(), None))
    }
}

/// Where the function may leave something for a later test.
///
/// Each store in a global, or in an attribute of an argument, counts. Other stores mostly go to
/// objects that end with the test. They count only after a check of the same place, as in a cache.
fn kept_targets<'a, 'b>(
    function: &StmtFunctionDef,
    scan: &'b Scan<'a>,
    checks: &Checks,
    globals: &Globals,
) -> Vec<&'b Target<'a>> {
    let name = function.name.as_str();
    let is_kept = |(action, target): &&(Action, Target)| {
        let is_checked = checks.cover(target);
        let has_attribute = target.attribute().is_some();
        match (action, target.lifetime) {
            (Action::Check, _) => false,
            // As with `self`, the class's other method shows its own stores.
            (Action::Command, _) if target.root == "cls" && !has_attribute => false,
            // Such a function runs again for the tests that need it.
            _ if known_names::is_set_up(name) && target.root == "cls" => is_checked,
            (Action::Write, Lifetime::Module) => {
                // What a test changes in other modules is a patch, and not a result.
                let is_patch = name.starts_with("test") || matches!(target.root, "sys" | "os");
                let is_own = globals.own.contains(&Name::word(target.root));
                let is_cache = is_checked && !name.starts_with("test") && target.root == "os";
                !is_patch || is_own || is_cache || target.root == "globals"
            }
            _ if name.starts_with("test") => false,
            (_, Lifetime::Module) if globals.modules.contains(&Name::word(target.root)) => false,
            // Each test has its own object of its class.
            _ if known_names::is_set_up(name) && is_attribute_of_self(target) => false,
            _ if is_constructed(name, target) => shares_attributes(scan),
            (Action::Write, Lifetime::Call) if target.is_parameter => {
                has_attribute || is_checked || known_names::is_called_on_a_miss(name)
            }
            (_, Lifetime::Call) => has_attribute && is_checked,
            _ => is_checked,
        }
    };
    scan.actions.iter().filter(is_kept).map(|(_, target)| target).collect()
}

fn is_attribute_of_self(target: &Target) -> bool {
    target.root == "self" && target.is_own_attribute()
}

fn is_constructed(function: &str, target: &Target) -> bool {
    CONSTRUCTORS.contains(&function) && is_attribute_of_self(target)
}

/// Whether the function gives an object another `__dict__`, which other objects may have too.
fn shares_attributes(scan: &Scan) -> bool {
    let is_dict = |it: &Target| it.is_own_attribute() && it.attribute() == Some("__dict__");
    scan.actions.iter().any(|(action, target)| *action == Action::Write && is_dict(target))
}

fn keeps(function: &StmtFunctionDef, scan: &Scan, kept: &[&Target], class: Option<Name>) -> Keeps {
    // `environ` is too common a word. A cache in a variable is read by the function that fills it.
    let is_named = |it: &&&Target| {
        it.root != "os" && (it.lifetime == Lifetime::Module || it.attribute().is_some())
    };
    let words = sorted(kept.iter().filter(is_named).map(|target| target.word()));
    let name = function.name.as_str();
    // Reading the arguments would disturb the result of `locals()`.
    let has_readable_arguments = !scan.mentions.contains(&Name::OWN_MODULE);
    if kept.is_empty() {
        Keeps::Nothing
    } else if kept.iter().any(|it| it.root == "globals" && it.lifetime == Lifetime::Module) {
        Keeps::ForAll
    } else if kept.iter().any(|it| it.lifetime != Lifetime::Call || is_constructed(name, it)) {
        Keeps::InProgram(words)
    } else if has_readable_arguments && kept.iter().all(|target| target.is_parameter) {
        let paths: BTreeSet<_> = kept.iter().map(|target| target.path_to_holder()).collect();
        Keeps::InObjects { words, holders: Holders::Arguments(paths.into_iter().collect()) }
    } else {
        let holder = |it: &&Target| class.filter(|_| it.root == "self").unwrap_or(it.word());
        Keeps::InObjects { words, holders: Holders::Named(sorted(kept.iter().map(holder))) }
    }
}
