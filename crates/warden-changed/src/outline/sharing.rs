//! Finds the functions that can do work in one test, and keep the result for another.

use std::collections::BTreeSet;

use ruff_python_ast::StmtFunctionDef;
use serde::{Deserialize, Serialize};

use super::known_names;
use super::name::{Name, sorted};
use super::scan::{Scan, last_word};
use super::target::{Action, Lifetime, Target};
use crate::{Map, Set};

/// How a function takes part in work that is done once for several tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sharing {
    pub keeps: Keeps,
    /// Whether the functions that are nested in it can keep work too.
    pub keeps_in_nested: bool,
    /// The identifiers in the function, by which it may reach what others have kept.
    pub words: Vec<Name>,
    /// Those of them that it checks for being unset.
    pub checked_words: Vec<Name>,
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

/// `own_globals` are the words that the file defines other than by importing them.
pub fn of_functions(functions: Vec<Scanned>, own_globals: &Set<Name>) -> Vec<Sharing> {
    let setters = setters(&functions);
    let describe = |(function, scan, class): Scanned| {
        let kept = kept_targets(function, &scan, &setters, own_globals);
        Sharing {
            keeps: keeps_by_declaration(function, class).unwrap_or_else(|| keeps(&kept, class)),
            keeps_in_nested: kept.iter().any(|target| target.depth > 1),
            constructs: match function.name.as_str() {
                "__init__" => {
                    let writes = scan.actions.iter().filter(|(action, _)| *action == Action::Write);
                    sorted(writes.filter_map(|(_, it)| it.attribute().map(Name::word)).chain(class))
                }
                _ => Vec::new(),
            },
            checked_words: sorted(
                scan.actions.iter().filter(|it| it.0 == Action::CheckIfUnset).map(|it| word(&it.1)),
            ),
            words: sorted(scan.words),
            reads_line_numbers: scan.reads_line_numbers,
        }
    };
    functions.into_iter().map(describe).collect()
}

/// For each attribute, the file's functions that set it, themselves or through one another.
type Setters<'a> = Map<&'a str, Set<Name>>;

fn setters<'a>(functions: &[Scanned<'a>]) -> Setters<'a> {
    let (mut setters, mut callers) = (Setters::default(), Map::<Name, Vec<Name>>::default());
    for (function, scan, _) in functions {
        let name = function.name.as_str();
        let writes = scan.actions.iter().filter(|(action, _)| *action == Action::Write);
        // A property's setter runs only for an assignment.
        let is_setter =
            function.decorator_list.iter().any(|it| last_word(&it.expression) == "setter");
        if !is_setter && !CONSTRUCTORS.contains(&name) {
            for attribute in writes.filter_map(|(_, target)| target.attribute()) {
                setters.entry(attribute).or_default().insert(Name::word(name));
            }
            for &word in &scan.words {
                callers.entry(word).or_default().push(Name::word(name));
            }
        }
    }
    for names in setters.values_mut() {
        let mut pending: Vec<Name> = names.iter().copied().collect();
        while let Some(name) = pending.pop() {
            pending
                .extend(callers.get(&name).into_iter().flatten().filter(|&&it| names.insert(it)));
        }
    }
    setters
}

/// What the function's decorators or parameters say, if they say anything.
fn keeps_by_declaration(function: &StmtFunctionDef, class: Option<Name>) -> Option<Keeps> {
    let name = function.name.as_str();
    let mut decorators = function.decorator_list.iter().map(|it| last_word(&it.expression));
    if let Some(cache) = decorators.find(|decorator| known_names::is_cache(decorator)) {
        let is_property = ["prop", "readonly", "reify"].iter().any(|part| cache.contains(part));
        let words = vec![Name::word(name)];
        return Some(match class {
            _ if !is_property => Keeps::ForAll,
            Some(class) => Keeps::InObjects { words, holders: Holders::Named(vec![class]) },
            None => Keeps::InProgram(words),
        });
    }
    // Django and Jinja keep what a template tag's function has made of a template.
    let takes = |name| function.parameters.includes(name);
    (takes("parser") && (takes("token") || name == "parse")).then_some(Keeps::ForAll)
}

fn word(target: &Target) -> Name {
    Name::word(target.attribute().unwrap_or(target.root))
}

/// Where the function may store a result, or look for one that it would otherwise have computed.
fn kept_targets<'a, 'b>(
    function: &StmtFunctionDef,
    scan: &'b Scan<'a>,
    setters: &Setters,
    own_globals: &Set<Name>,
) -> Vec<&'b Target<'a>> {
    let name = function.name.as_str();
    let checks = scan.actions.iter().filter(|(action, _)| *action != Action::Write);
    let local = |it: &Target| (it.lifetime == Lifetime::Call).then(|| Name::word(it.root));
    let checked: Set<_> = checks.map(|(_, target)| (word(target), local(target))).collect();
    // A check of one local object says nothing about another.
    let is_checked =
        |it: &Target| [local(it), None].iter().any(|&root| checked.contains(&(word(it), root)));
    let calls_setter = |attribute: &str| {
        setters.get(attribute).is_some_and(|names| scan.words.iter().any(|it| names.contains(it)))
    };
    let is_kept = |(action, target): &&(Action, Target)| {
        let is_lazy = match action {
            Action::Write => is_checked(target),
            Action::CheckIfUnset => target.attribute().is_some_and(calls_setter),
            Action::Check => false,
        };
        match target.lifetime {
            // Such a function runs again for the tests that need it.
            _ if known_names::is_set_up(name) && target.root == "cls" => is_lazy,
            Lifetime::Module if *action == Action::Write => {
                // What a test changes in other modules is a patch, and not a result.
                let is_patch = name.starts_with("test") || matches!(target.root, "sys" | "os");
                let is_own = own_globals.contains(&Name::word(target.root));
                !is_patch || is_own || target.root == "globals"
            }
            _ if !is_lazy || CONSTRUCTORS.contains(&name) || name.starts_with("test") => false,
            Lifetime::Call => target.attribute().is_some(),
            _ => true,
        }
    };
    scan.actions.iter().filter(is_kept).map(|(_, target)| target).collect()
}

fn keeps(kept: &[&Target], class: Option<Name>) -> Keeps {
    let is_named = |it: &&&Target| it.lifetime != Lifetime::Function || it.attribute().is_some();
    let words = sorted(kept.iter().filter(is_named).map(|target| word(target)));
    if kept.is_empty() {
        Keeps::Nothing
    } else if kept.iter().any(|it| it.root == "globals" && it.lifetime == Lifetime::Module) {
        Keeps::ForAll
    } else if kept.iter().any(|target| target.lifetime != Lifetime::Call) {
        Keeps::InProgram(words)
    } else if kept.iter().all(|target| target.is_parameter) {
        let paths: BTreeSet<_> = kept.iter().map(|target| target.path_to_holder()).collect();
        Keeps::InObjects { words, holders: Holders::Arguments(paths.into_iter().collect()) }
    } else {
        let holder = |it: &&Target| class.filter(|_| it.root == "self").unwrap_or(word(it));
        Keeps::InObjects { words, holders: Holders::Named(sorted(kept.iter().map(holder))) }
    }
}
