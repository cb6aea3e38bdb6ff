//! What a Python source file consists of: functions, and the statements that run at import.

pub mod known_names;
pub mod library;
mod lines;
pub mod name;
mod scan;
mod sharing;
mod statements;
mod syntax;
mod target;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::name::Name;
pub use self::sharing::{Holders, Keeps, Sharing};
use crate::Set;
use crate::fact::Role;
use crate::parsed::Parsed;

/// A digest of the code in this folder, so that it changes whenever the results may.
pub const VERSION: u32 = {
    let code = concat!(
        include_str!("known_names.rs"),
        include_str!("lines.rs"),
        include_str!("mod.rs"),
        include_str!("name.rs"),
        include_str!("scan.rs"),
        include_str!("sharing.rs"),
        include_str!("statements.rs"),
        include_str!("syntax.rs"),
        include_str!("target.rs"),
    );
    xxhash_rust::const_xxh32::xxh32(code.as_bytes(), 0)
};

/// A source file, reduced to what is needed to tell what a change to it can affect.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    /// In the order of their lines.
    pub functions: Vec<Function>,
    pub statements: Vec<Statement>,
    /// For each `import a as b`, the words `a` and `b`.
    pub aliases: Vec<(Name, Name)>,
    /// The modules of `from module import *`.
    pub star_imports: Vec<Name>,
}

/// A function or method, with everything that is nested in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// With its classes, as in `Parser.parse`. Several definitions can have one name.
    pub name: String,
    pub first_line: u32,
    pub last_line: u32,
    pub digest: u64,
    pub mentions: Vec<Name>,
}

/// A part of the code that runs at import. Of a function, that is all but its body.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    pub digest: u64,
    pub line: u32,
    pub kind: Kind,
    /// The words that it defines in the module. For a member of a class, that is the class.
    pub binds: Vec<Name>,
    pub mentions: Vec<Name>,
    pub effect: Effect,
    pub is_member: bool,
}

/// What a statement is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Import,
    Function,
    /// A function whose name starts with `test`.
    Test,
    /// `bases` leaves out those that are known to do nothing with their subclasses.
    Class {
        bases: Vec<Name>,
    },
    Other,
}

/// What a statement can do besides defining names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    None,
    /// It applies to tests that do not mention it, as a hook or an autouse fixture does. In a test
    /// module, those are only the module's own.
    OnTests,
    /// Its mere presence may matter, as that of a subclass does.
    ByPresence,
    /// It may do anything with the values that it mentions.
    Unknown,
}

impl Statement {
    /// A test's definition concerns that test alone, whatever its decorators are.
    pub fn is_test(&self, role: Role) -> bool {
        role == Role::Tests && self.kind == Kind::Test
    }

    pub fn effect_in(&self, role: Role) -> Effect {
        let is_local = role == Role::Tests && self.effect == Effect::OnTests;
        if is_local || self.is_test(role) { Effect::None } else { self.effect }
    }
}

impl Outline {
    /// `None` if the source is not valid Python.
    pub fn parse(source: &[u8]) -> Option<Parsed> {
        // Lossy decoding would hide a change to a file in another encoding.
        let source = str::from_utf8(source).ok()?.replace("\r\n", "\n");
        let module = ruff_python_parser::parse_module(&source).ok()?;
        Some(statements::outline(&source, module.suite()))
    }

    /// Whether importing the file can change anything outside it.
    pub fn has_effects(&self, role: Role) -> bool {
        self.statements.iter().any(|statement| statement.effect_in(role) != Effect::None)
    }

    pub fn globals(&self) -> Set<Name> {
        self.statements.iter().flat_map(|statement| statement.binds.iter().copied()).collect()
    }

    pub fn function_at(&self, line: u32) -> Option<usize> {
        let at = self.functions.partition_point(|function| function.last_line < line);
        self.functions.get(at).filter(|function| function.first_line <= line).map(|_| at)
    }
}
