//! Recording which test has made an object, and so whether work in it can reach another test.

use super::code::{Code, Extent};
use super::{Recorder, SESSION};
use crate::fact::Fact;
use crate::log::{Scope, Use};

/// The memoizers that may have stored an object, by their scopes. Other tests can get the object only
/// from one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keepers(Vec<u32>);

impl Keepers {
    /// For an object that any test may have.
    pub fn everyone() -> Self {
        Self(vec![SESSION])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_everyone(&self) -> bool {
        self.0.contains(&SESSION)
    }

    pub fn add(&mut self, others: &Self) {
        self.0.extend(&others.0);
        self.0.sort_unstable();
        self.0.dedup();
    }
}

impl Recorder {
    /// The object at this address is new. Each running memoizer may keep it, as may `keepers`.
    pub fn made(&mut self, address: usize, mut keepers: Keepers) {
        keepers.0.extend(self.memoizers.iter().map(|running| running.scope));
        self.objects.insert(address, (self.current(), keepers));
    }

    /// The object can be reached only through `owner`, which is new.
    pub fn belongs_to(&mut self, address: usize, owner: usize) {
        if let Some(origin) = self.objects.get(&owner).cloned() {
            self.objects.insert(address, origin);
        }
    }

    /// `None` unless the running test or fixture has made the object. An older object that is alive
    /// cannot have the address of such a one.
    pub fn keepers_of(&self, address: usize) -> Option<Keepers> {
        let (maker, keepers) = self.objects.get(&address)?;
        (*maker == self.current()).then(|| keepers.clone())
    }

    /// A library is about to put the code's result in an object. Returns the code, changed so that its
    /// work counts for whoever can get that object.
    #[must_use]
    pub fn kept_by(&mut self, code: Code, Keepers(mut scopes): Keepers) -> Code {
        scopes.retain(|&scope| self.memoizers.iter().all(|running| running.scope != scope));
        if scopes.is_empty() {
            return code;
        }
        let function = code.used.and_then(|used| self.uses.get_index(used as usize));
        let own = match function {
            Some(Use::Fact(Fact::Function { file, name })) if !scopes.contains(&SESSION) => {
                self.named_scope(Scope::Memoizer(file.clone(), name.clone()))
            }
            _ => return code.cached(),
        };
        for scope in scopes {
            self.add_to(scope, Use::Scope(own));
        }
        code.with_extent(Extent::Memoizer(own))
    }
}
