//! What the controller and the nodes share about files: names, patterns and disk operations.

pub(crate) mod disk;
pub(crate) mod name;
pub(crate) mod selection;
