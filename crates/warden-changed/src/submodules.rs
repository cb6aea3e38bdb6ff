//! The modules that a process has imported.
//!
//! An import makes a submodule an attribute of its package. Code that imports only the package can so
//! come to rely on an import in any other file.

use serde::{Deserialize, Serialize};

use crate::outline::name::Name;

/// The digests of each module's name and of its package's, sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Modules(Vec<(Name, Option<Name>)>);

impl Modules {
    pub fn new(names: &[impl AsRef<str>]) -> Self {
        let package = |name: &str| name.rsplit_once('.').map(|(package, _)| Name::word(package));
        let names = names.iter().map(AsRef::as_ref);
        let mut modules: Vec<_> = names.map(|name| (Name::word(name), package(name))).collect();
        modules.sort_unstable();
        Self(modules)
    }

    fn has(&self, module: Name) -> bool {
        self.0.binary_search_by_key(&module, |&(name, _)| name).is_ok()
    }

    /// Whether one of these packages lacks a submodule that it had.
    pub fn has_lost_a_submodule(&self, earlier: &Self) -> bool {
        let has_package = |package: Option<Name>| package.is_some_and(|it| self.has(it));
        earlier.0.iter().any(|&(name, package)| !self.has(name) && has_package(package))
    }
}

#[cfg(test)]
mod tests {
    use super::Modules;

    #[test]
    fn only_the_submodule_of_a_package_that_is_still_imported_is_missed() {
        let earlier = Modules::new(&["csv", "xml", "xml.dom"]);
        let lost = |names: &[&str]| Modules::new(names).has_lost_a_submodule(&earlier);
        assert!(lost(&["csv", "xml"]));
        assert!(!lost(&["xml", "xml.dom", "xml.sax"]));
        assert!(!lost(&["csv"]));
    }
}
