//! The way of the files that tests write, from a node back into the project.

pub(crate) mod outputs;
pub(crate) mod returns;
