//! Macros that define a type once, for Rust, for serde and for Python.

/// Defines structs that Python sees as classes with read-only attributes.
macro_rules! records {
    ($($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(
            feature = "python",
            pyo3::pyclass(frozen, get_all, module = "pytest_warden._native")
        )]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }
    )*};
}

/// Defines enums without fields, which Python sees as classes with upper-case constants.
macro_rules! choices {
    ($($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(
            feature = "python",
            pyo3::pyclass(
                frozen,
                eq,
                hash,
                from_py_object,
                rename_all = "SCREAMING_SNAKE_CASE",
                module = "pytest_warden._native"
            )
        )]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)*
        }
    )*};
}

/// Defines a record for each event, and the enum `Event` with a variant for each.
macro_rules! events {
    ($($(#[$meta:meta])* $name:ident { $($fields:tt)* })*) => {
        records! { $($(#[$meta])* $name { $($fields)* })* }

        /// One thing that has happened in a run.
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        pub enum Event {
            $($name($name),)*
            /// Published only if the run's settings ask for a timeline. Python never sees it.
            Timeline(crate::timeline::TimelineEvent),
            /// From a cluster's node to its hub. Python never sees it.
            NodeRequest(NodeRequest),
        }

        $(impl From<$name> for Event {
            fn from(event: $name) -> Self {
                Self::$name(event)
            }
        })*

        #[cfg(feature = "python")]
        impl Event {
            /// The event as an instance of its Python class, if it has one.
            pub fn into_python(self, py: pyo3::Python) -> Option<pyo3::PyResult<pyo3::Py<pyo3::PyAny>>> {
                match self {
                    $(Self::$name(event) => Some(pyo3::IntoPyObjectExt::into_py_any(event, py)),)*
                    Self::Timeline(_) | Self::NodeRequest(_) => None,
                }
            }

            /// Adds each event's class to the module.
            pub fn add_classes(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
                use pyo3::types::PyModuleMethods;
                $(module.add_class::<$name>()?;)*
                Ok(())
            }
        }
    };
}
