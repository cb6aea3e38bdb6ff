//! The names through which code reaches what a module has defined.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A digest of a name. Two names with one digest only make more tests run.
///
/// The lowest bit is set for a name that means something else in each file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(u32);

impl Name {
    /// Stands for the file's own module, as `globals()` does.
    pub const OWN_MODULE: Self = Self(1);
    /// Stands for every module, as `sys.modules` does.
    pub const ANY_MODULE: Self = Self(2);
    /// In the place of a module's name: the package of `from . import x`.
    pub const PACKAGE: Self = Self(4);

    /// An identifier as such, from which the other kinds are derived.
    pub fn word(text: &str) -> Self {
        Self(xxh3_64(text.as_bytes()) as u32 & !1)
    }

    fn derive(self, kind: u8, other: Self) -> Self {
        let bytes = (u128::from(kind) << 64) | (u128::from(self.0) << 32) | u128::from(other.0);
        Self(xxh3_64(&bytes.to_le_bytes()) as u32 & !1)
    }

    /// A global variable of the file that mentions it.
    pub fn variable(self) -> Self {
        Self(self.0 | 1)
    }

    /// `module.word`, or `from module import word`. Only the last part of a module's name counts.
    pub fn member_of(self, module: Self) -> Self {
        self.derive(0, module)
    }

    /// The module as a value, through which all of its members can be read.
    pub fn module_object(self) -> Self {
        self.derive(1, self)
    }

    pub fn fixture(self) -> Self {
        self.derive(2, self)
    }

    pub fn is_relative_to_file(self) -> bool {
        self.0 & 1 == 1
    }
}

pub fn sorted(names: impl IntoIterator<Item = Name>) -> Vec<Name> {
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_unstable();
    names.dedup();
    names
}
