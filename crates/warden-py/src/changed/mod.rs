//! Bindings for running only the tests that a change can affect.

mod selection;
mod tracer;

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
pub use selection::ChangedSelection;
pub use tracer::Tracer;
use warden_changed::{Inputs, Places};

/// Python's `features.changed.settings.Folders`.
#[derive(FromPyObject)]
pub struct Folders {
    root: PathBuf,
    record: PathBuf,
    prefix: PathBuf,
    standard_library: PathBuf,
    temporary: Vec<PathBuf>,
    ignored: Vec<String>,
}

impl Folders {
    fn inputs(self) -> PyResult<Inputs> {
        let mut places =
            Places::new(self.root, self.record, self.prefix, self.standard_library, &self.ignored)
                .map_err(|error| PyValueError::new_err(error.to_string()))?;
        places.temporary = self.temporary;
        Ok(Inputs::new(places))
    }
}
