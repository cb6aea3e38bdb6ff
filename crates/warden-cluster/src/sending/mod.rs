//! The project's way from the controller to a node.

pub(crate) mod copy;
pub(crate) mod project;
