//! Finds the functions that can do work in one test, and keep the result for another.

use ruff_python_ast::StmtFunctionDef;
use serde::{Deserialize, Serialize};

use super::known_names;
use super::name::{Name, sorted};
use super::scan::{Action, Lifetime, Scan, Target, last_word};
use crate::Set;

/// How a function takes part in work that is done once for several tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sharing {
    pub keeps: Keeps,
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
    /// Tests that run the function, or code with one of the `words`.
    ///
    /// If it keeps its work only in objects, `holders` has their classes or attributes. The work
    /// then reaches another test only if such an object can outlive a test.
    Under {
        words: Vec<Name>,
        holders: Option<Vec<Name>>,
    },
    /// Any test, since a call that is answered from the cache leaves no trace.
    ForAll,
}

const CONSTRUCTORS: [&str; 3] = ["__init__", "__post_init__", "__setstate__"];

/// A function, the scan of its body, and its class.
pub type Scanned<'a> = (&'a StmtFunctionDef, Scan<'a>, Option<Name>);

/// `own_globals` are the words that the file defines other than by importing them.
pub fn of_functions(functions: Vec<Scanned>, own_globals: &Set<Name>) -> Vec<Sharing> {
    let methods = functions.iter().filter(|(it, ..)| !CONSTRUCTORS.contains(&it.name.as_str()));
    let actions = methods.flat_map(|(_, scan, _)| &scan.actions);
    let writes = actions.filter(|(action, _)| *action == Action::Write);
    let set_later: Set<&str> = writes.filter_map(|(_, target)| target.attribute).collect();
    let describe = |(function, scan, class): Scanned| Sharing {
        keeps: keeps(function, &scan, class, &set_later, own_globals),
        constructs: match function.name.as_str() {
            "__init__" => {
                let writes = scan.actions.iter().filter(|(action, _)| *action == Action::Write);
                sorted(writes.filter_map(|(_, it)| it.attribute.map(Name::word)).chain(class))
            }
            _ => Vec::new(),
        },
        words: sorted(scan.words),
        reads_line_numbers: scan.reads_line_numbers,
    };
    functions.into_iter().map(describe).collect()
}

fn keeps(
    function: &StmtFunctionDef,
    scan: &Scan,
    class: Option<Name>,
    set_later: &Set<&str>,
    own_globals: &Set<Name>,
) -> Keeps {
    let name = function.name.as_str();
    let mut decorators = function.decorator_list.iter().map(|it| last_word(&it.expression));
    if let Some(cache) = decorators.find(|decorator| known_names::is_cache(decorator)) {
        let is_property = ["prop", "readonly", "reify"].iter().any(|part| cache.contains(part));
        let (words, holders) = (vec![Name::word(name)], class.map(|class| vec![class]));
        return if is_property { Keeps::Under { words, holders } } else { Keeps::ForAll };
    }
    // Django and Jinja keep what a template tag's function has made of a template.
    let takes = |name| function.parameters.includes(name);
    if takes("parser") && (takes("token") || name == "parse") {
        return Keeps::ForAll;
    }
    let word = |target: &Target| Name::word(target.attribute.unwrap_or(target.root));
    let checks = scan.actions.iter().filter(|(action, _)| *action != Action::Write);
    let checked: Set<Name> = checks.map(|(_, target)| word(target)).collect();
    let (mut words, mut holders, mut has_lasting_state) = (Vec::new(), Vec::new(), false);
    for (action, target) in &scan.actions {
        let is_lazy = match action {
            Action::Write => checked.contains(&word(target)),
            Action::CheckIfUnset => target.attribute.is_some_and(|it| set_later.contains(it)),
            Action::Check => false,
        };
        match target.lifetime {
            Lifetime::Module if *action == Action::Write => {
                if target.root == "globals" {
                    return Keeps::ForAll;
                }
                // What a test changes in other modules is a patch, and not a result.
                let is_patch = name.starts_with("test") || target.root == "sys";
                if !is_patch || own_globals.contains(&Name::word(target.root)) {
                    words.push(word(target));
                    has_lasting_state = true;
                }
            }
            _ if !is_lazy || CONSTRUCTORS.contains(&name) || name.starts_with("test") => {}
            Lifetime::Call if target.attribute.is_none() => {}
            Lifetime::Call => {
                words.push(word(target));
                holders.push(class.filter(|_| target.root == "self").unwrap_or(word(target)));
            }
            _ => {
                words.extend(target.attribute.map(Name::word));
                has_lasting_state = true;
            }
        }
    }
    if holders.is_empty() && !has_lasting_state {
        return Keeps::Nothing;
    }
    Keeps::Under { words: sorted(words), holders: (!has_lasting_state).then(|| sorted(holders)) }
}
