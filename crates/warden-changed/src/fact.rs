//! What a test's pass relies on.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::outline::name::Name;
use crate::place::Place;

/// One thing that must not have changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fact {
    /// The function's text, and the definitions of what it mentions.
    Function { file: Place, name: String },
    /// The definitions that are reached through this name.
    Name(Name),
    /// An input, with the digest of what the test saw.
    Input(Input, u64),
    /// The test did something whose inputs cannot be observed. The text says what.
    Unobserved(String),
}

/// Something outside the Python source that can be read again, and compared.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Input {
    Contents(Place),
    /// Whether the path exists, and as what.
    Kind(Place),
    /// The names in a folder.
    Entries(Place),
    /// Which files of a folder could provide the module of this name.
    Module(Place, String),
    /// The names, contents and kinds of the files that match.
    Pattern(String),
    Variable(String),
    AllVariables,
    /// A property of Python or of the run, by its description.
    Setting(String),
}

impl Input {
    pub fn place(&self) -> Option<&Place> {
        match self {
            Self::Contents(place) | Self::Kind(place) | Self::Entries(place) => Some(place),
            Self::Module(folder, _) => Some(folder),
            _ => None,
        }
    }
}

/// Says that the input has changed.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Contents(place) => write!(f, "{place} changed"),
            Self::Kind(place) => {
                write!(f, "{place} was added, removed or replaced, or has another mode")
            }
            Self::Entries(place) => write!(f, "the list of files in {place} changed"),
            Self::Module(folder, name) => {
                write!(f, "the module {} was added or removed", folder.path().join(name).display())
            }
            Self::Pattern(pattern) => write!(f, "a file that matches {pattern} changed"),
            Self::Variable(name) => write!(f, "the variable {name} changed"),
            Self::AllVariables => write!(f, "a variable changed, and all of them are read"),
            Self::Setting(description) => write!(f, "{description} changed"),
        }
    }
}

/// What a source file is to the suite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// A module in which pytest looks for tests.
    Tests,
    /// Any other code of the project.
    Project,
}
