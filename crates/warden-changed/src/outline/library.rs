//! Finds the lines at which a library's function may keep the result of a call.
//!
//! Libraries are not traced. But one that calls the project's code from such a line can give the
//! result to later tests, which then run none of that code.

use std::ops::RangeInclusive;

use ruff_python_ast::statement_visitor::{self, StatementVisitor};
use ruff_python_ast::{Stmt, StmtFunctionDef};
use ruff_text_size::Ranged;

use super::lines::Lines;
use super::name::Name;
use super::scan::Scan;
use super::syntax::last_word;
use super::target::{Action, Lifetime, Target};
use crate::Map;

/// A place where a function stores something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store {
    /// What a call from these lines returns or does may be what is stored.
    pub lines: RangeInclusive<u32>,
    /// A local variable, and the attributes that lead from it to the object that is changed. `None`
    /// for a global, a class or a closure.
    pub holder: Option<Vec<String>>,
}

/// The stores of each function, by its first line. Empty if the source is not valid Python.
pub fn stores(source: &[u8]) -> Map<u32, Vec<Store>> {
    let source = String::from_utf8_lossy(source);
    let mut finder = Finder { lines: Lines::of(&source), stores: Map::default() };
    if let Ok(module) = ruff_python_parser::parse_module(&source) {
        finder.visit_body(module.suite());
    }
    finder.stores
}

struct Finder {
    lines: Lines,
    stores: Map<u32, Vec<Store>>,
}

impl StatementVisitor<'_> for Finder {
    fn visit_stmt(&mut self, statement: &Stmt) {
        if let Stmt::FunctionDef(function) = statement {
            let stores = self.by_decorator(function).into_iter().chain(self.in_body(function));
            self.stores.insert(self.lines.at(function.start()), stores.collect());
        }
        statement_visitor::walk_stmt(self, statement);
    }
}

impl Finder {
    /// Other caches are written in Python, and so have stores of their own.
    fn by_decorator(&self, function: &StmtFunctionDef) -> Option<Store> {
        let mut names = function.decorator_list.iter().map(|it| last_word(&it.expression));
        let holder = names.find_map(|name| match name {
            "cache" | "lru_cache" => Some(None),
            "cached_property" => {
                Some(Some(vec![function.parameters.iter().next()?.name().to_string()]))
            }
            _ => None,
        })?;
        Some(Store {
            lines: self.lines.at(function.start())..=self.lines.at(function.end()),
            holder,
        })
    }

    /// A cache is checked, then comes the work, and then the cache is filled. Without a check, only
    /// the storing statement counts.
    fn in_body(&self, function: &StmtFunctionDef) -> Vec<Store> {
        let Scan { mut actions, mentions, .. } = Scan::body(function);
        // Reading a variable would disturb the result of `locals()`.
        let is_readable =
            |it: &Target| it.lifetime == Lifetime::Call && !mentions.contains(&Name::OWN_MODULE);
        actions.retain(|(action, target)| target.depth == 1 && *action != Action::Command);
        actions.sort_by_key(|(action, it)| (it.statement.start(), *action == Action::Write));
        let (mut checked_at, mut stores) = (Map::default(), Vec::new());
        for (action, target @ Target { statement, .. }) in &actions {
            if *action == Action::Check {
                checked_at.entry(target.key()).or_insert(statement.start());
                continue;
            }
            let start = checked_at.remove(&target.key()).unwrap_or(statement.start());
            stores.push(Store {
                lines: self.lines.at(start)..=self.lines.at(statement.end()),
                holder: is_readable(target).then(|| target.path_to_holder()),
            });
        }
        stores
    }
}

#[cfg(test)]
mod tests {
    use super::stores;

    /// The holders of what the call of `g` in the first function gives. `*` is a global.
    fn holders(source: &str) -> String {
        let line = source[..source.find("g(").unwrap()].split('\n').count() as u32;
        let stores = stores(source.as_bytes()).remove(&1).unwrap().into_iter();
        let holders = stores.filter(|it| it.lines.contains(&line)).map(|it| it.holder);
        holders.map(|it| it.map_or("*".into(), |path| path.join("."))).collect()
    }

    #[test]
    fn a_call_between_a_check_and_a_store_is_kept() {
        for (source, expected) in [
            ("def f(a):\n a.x = h(\n  g())", "a"),
            ("def f(a, k):\n v = a.c.get(k)\n if v: return v\n v = g()\n a.c[k] = v", "a.c"),
            ("def f(a):\n if not a.done:\n  g()\n  a.done = True", "a"),
            ("def f(k):\n try: return C[k]\n except E: v = g()\n C[k] = v", "*"),
            ("@functools.lru_cache(1)\ndef f():\n return g()", "*"),
            ("@cached_property\ndef f(a):\n return g()", "a"),
        ] {
            assert_eq!(holders(source), expected, "{source}");
        }
    }

    #[test]
    fn other_calls_are_not() {
        for source in [
            "def f(a):\n g()\n a.calls += 1",
            "def f(a):\n if not a.x:\n  a.x = h()\n g()",
            "def f(a):\n if a.busy: return\n a.busy = True\n g()\n a.busy = False",
            "def f(a):\n g()\n if a.error: a.error = None",
            "def f(a):\n def w(): a.x = g()",
        ] {
            assert_eq!(holders(source), "", "{source}");
        }
    }
}
