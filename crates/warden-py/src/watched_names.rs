//! Noticing that a name has been bound to another object. This runs before each test.

use pyo3::prelude::*;

/// Names, each with its namespace and the object that it first had.
#[pyclass(frozen)]
pub struct WatchedNames(Vec<[Py<PyAny>; 3]>);

#[pymethods]
impl WatchedNames {
    #[new]
    fn new(names: Vec<(Bound<PyAny>, Bound<PyAny>)>) -> PyResult<Self> {
        let watch = |(namespace, name): (Bound<PyAny>, Bound<PyAny>)| {
            let value = namespace.get_item(&name)?;
            Ok([namespace.unbind(), name.unbind(), value.unbind()])
        };
        names.into_iter().map(watch).collect::<PyResult<_>>().map(Self)
    }

    fn are_unchanged(&self, py: Python) -> bool {
        self.0.iter().all(|[namespace, name, value]| {
            namespace.bind(py).get_item(name).is_ok_and(|present| present.is(value))
        })
    }
}
