//! Walking Python's heap, for a digest of the values that are reached through each global name.
//!
//! A digest is a sum over the strings, bytes and numbers that are reached, so the order of the walk
//! does not matter. Each object belongs to the first name that reaches it.
#![allow(unsafe_code, reason = "PyO3 has no safe form of tp_hash")]

use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;
use foldhash::{HashMap, HashSet};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyString};
use pyo3::{ffi, intern};
use warden_core::fingerprint::Owner;

use crate::collector::{add_referents, is_container};

/// What a default `repr` puts before an object's address.
const BEFORE_ADDRESS: &str = " at 0x";

/// How the walk treats the instances of a type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The object's references are followed.
    Container,
    /// The object is skipped.
    Opaque,
    /// The object's value is in native memory, so Python code must describe it.
    Native,
}

/// An object that the walk has met.
#[derive(Clone, Copy)]
struct Seen {
    owner: usize,
    /// What a reference to the object adds to another owner's digest.
    digest: u64,
}

/// A name's prefix, its namespace, and whether that is the project's.
type Namespace<'py> = (String, Bound<'py, PyDict>, bool);

/// The digests of one walk.
#[pyclass]
pub struct HeapWalk(Vec<Owner>);

#[pymethods]
impl HeapWalk {
    #[new]
    fn new<'py>(
        namespaces: Vec<Namespace<'py>>,
        skipped: Vec<Bound<'py, PyAny>>,
        rules: Bound<'py, PyAny>,
    ) -> PyResult<Self> {
        let addresses: Vec<(u64, u64)> = rules.getattr("addresses")?.extract()?;
        let harmless: HashSet<String> = rules.getattr("harmless")?.extract()?;
        let mut walk = Walk {
            addresses: addresses.into_iter().map(|(start, end)| start..end).collect(),
            rules,
            kinds: HashMap::default(),
            seen: HashMap::default(),
            pending: Vec::new(),
        };
        let unowned = Seen { owner: usize::MAX, digest: 0 };
        let dicts = namespaces.iter().map(|(_, names, _)| names.as_any());
        walk.seen.extend(skipped.iter().chain(dicts).map(|object| (address(object), unowned)));

        // Each global claims its own value first, so that no other name's walk can claim that
        // value.
        let (mut owners, mut values) = (Vec::new(), Vec::new());
        for (prefix, names, in_project) in namespaces {
            for (key, value) in names.copy()? {
                let Ok(key) = key.cast::<PyString>() else { continue };
                let name = format!("{prefix}.{}", key.to_string_lossy());
                let is_harmless = harmless.contains(&name);
                let digest = if is_harmless { 0 } else { mix(&name) };
                let seen = Seen { owner: owners.len(), digest };
                let is_first = match walk.seen.entry(address(&value)) {
                    Entry::Vacant(entry) => {
                        entry.insert(seen);
                        true
                    }
                    Entry::Occupied(_) => false,
                };
                if !is_harmless {
                    owners.push(Owner { name, digest: 0, in_project });
                    values.push((value, is_first));
                }
            }
        }
        // The project's names go first, so that a difference is reported under a name users know.
        for in_project in [true, false] {
            for (at, owner) in owners.iter_mut().enumerate() {
                if owner.in_project == in_project {
                    owner.digest = walk.digest(at, &values[at].0, values[at].1, in_project)?;
                }
            }
        }
        Ok(Self(owners))
    }
}

impl HeapWalk {
    pub fn take_owners(&mut self) -> Vec<Owner> {
        std::mem::take(&mut self.0)
    }
}

/// The state of a walk in progress. `kinds` and `seen` are keyed by objects' addresses.
struct Walk<'py> {
    rules: Bound<'py, PyAny>,
    /// The process's mappings, in order.
    addresses: Vec<Range<u64>>,
    kinds: HashMap<usize, Kind>,
    seen: HashMap<usize, Seen>,
    pending: Vec<Bound<'py, PyAny>>,
}

impl<'py> Walk<'py> {
    /// The digest of all that is reached through one name. `is_first` is false if an earlier name
    /// refers to the same object.
    fn digest(
        &mut self,
        owner: usize,
        value: &Bound<'py, PyAny>,
        is_first: bool,
        in_project: bool,
    ) -> PyResult<u64> {
        // Libraries keep addresses as keys, but a project that names one may use it as an id.
        if let Some(scalar) = self.scalar(value, in_project).filter(|_| !is_container(value)) {
            return Ok(scalar);
        }
        // In a library, a second name for an object is often left by a loop over a set.
        if !is_first {
            return Ok(if in_project { self.seen[&address(value)].digest } else { 0 });
        }
        let mut total = 0_u64;
        self.pending.push(value.clone());
        while let Some(object) = self.pending.pop() {
            let (own, borrowed) = self.visit(owner, &object, in_project)?;
            total = total.wrapping_add(own).wrapping_add(borrowed);
            if !object.is(value) {
                self.seen.insert(address(&object), Seen { owner, digest: own });
            }
        }
        Ok(total)
    }

    /// The digest of the values in the object itself, and of its references to other owners'.
    fn visit(
        &mut self,
        owner: usize,
        object: &Bound<'py, PyAny>,
        in_project: bool,
    ) -> PyResult<(u64, u64)> {
        let (mut own, mut borrowed) = (self.scalar(object, false).unwrap_or(0), 0_u64);
        match self.kind(object)? {
            Kind::Opaque => return Ok((0, 0)),
            Kind::Native => {
                let describe = intern!(object.py(), "describe");
                let value = self.rules.call_method1(describe, (object, in_project))?;
                return Ok((self.scalar(&value, true).unwrap_or(0), 0));
            }
            Kind::Container => {}
        }
        for member in members(object) {
            if let Some(scalar) = self.scalar(&member, false).filter(|_| !is_container(&member)) {
                own = own.wrapping_add(scalar);
                continue;
            }
            match self.seen.entry(address(&member)) {
                Entry::Occupied(seen) if seen.get().owner == owner => {}
                Entry::Occupied(seen) => borrowed = borrowed.wrapping_add(seen.get().digest),
                Entry::Vacant(entry) => {
                    entry.insert(Seen { owner, digest: 0 });
                    self.pending.push(member);
                }
            }
        }
        Ok((own, borrowed))
    }

    fn kind(&mut self, object: &Bound<'py, PyAny>) -> PyResult<Kind> {
        let key = object.get_type_ptr() as usize;
        if let Some(&kind) = self.kinds.get(&key) {
            return Ok(kind);
        }
        let kind = match &*self.rules.call_method1("kind", (object.get_type(),))?.to_string() {
            "opaque" => Kind::Opaque,
            "native" => Kind::Native,
            _ => Kind::Container,
        };
        self.kinds.insert(key, kind);
        Ok(kind)
    }

    /// The digest of a string, bytes, a number or `None`. No code of a subclass runs.
    fn scalar(&self, object: &Bound<'py, PyAny>, with_addresses: bool) -> Option<u64> {
        if let Ok(text) = object.cast::<PyString>() {
            let mut text = text.to_string_lossy();
            if !with_addresses && text.contains(':') {
                text = self.without_ids(&text).into();
            }
            return Some(without_addresses(&text));
        }
        if object.is_instance_of::<PyInt>() {
            let is_address = !with_addresses
                && object.is_exact_instance_of::<PyInt>()
                && object.extract().is_ok_and(|number| self.is_address(number));
            return Some(if is_address { 0 } else { int_hash(object) });
        }
        if let Ok(number) = object.cast::<PyFloat>() {
            return Some(mix(number.value().to_bits()));
        }
        if let Ok(bytes) = object.cast::<PyBytes>() {
            return Some(mix(bytes.as_bytes()));
        }
        object.is_none().then_some(1)
    }

    /// pydantic names each model as `module.Model:140000000000000`, with its `id()`.
    fn without_ids(&self, text: &str) -> String {
        let without_id = |part| {
            let rest = str::trim_start_matches(part, |c: char| c.is_ascii_digit());
            let number = part[..part.len() - rest.len()].parse();
            if number.is_ok_and(|number| self.is_address(number)) { rest } else { part }
        };
        text.split(':').map(without_id).collect::<Vec<&str>>().join(":")
    }

    fn is_address(&self, number: u64) -> bool {
        let at = self.addresses.partition_point(|range| range.end <= number);
        // An executable may be mapped as low as ordinary numbers are.
        (number > u32::MAX.into() || number.is_multiple_of(8))
            && self.addresses.get(at).is_some_and(|r| r.contains(&number))
    }
}

fn address(object: &Bound<PyAny>) -> usize {
    object.as_ptr() as usize
}

fn mix(value: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(value)
}

fn without_addresses(text: &str) -> u64 {
    if !text.contains(BEFORE_ADDRESS) {
        return mix(text);
    }
    let parts = text.split(BEFORE_ADDRESS);
    mix(parts.map(|p| p.trim_start_matches(|c: char| c.is_ascii_hexdigit())).collect::<Vec<_>>())
}

/// The hash that `int` gives an integer of any size, whatever its subclass would.
fn int_hash(object: &Bound<PyAny>) -> u64 {
    let base = object.py().get_type::<PyInt>();
    // SAFETY: the slot holds a function of this signature, and the object is an integer.
    mix(unsafe {
        let slot = ffi::PyType_GetSlot(base.as_type_ptr(), ffi::Py_tp_hash);
        std::mem::transmute::<*mut c_void, ffi::hashfunc>(slot)(object.as_ptr())
    })
}

/// What `gc.get_referents` lists, and the keys of a dictionary, which that leaves out.
fn members<'py>(object: &Bound<'py, PyAny>) -> Vec<Bound<'py, PyAny>> {
    let mut members = Vec::new();
    if let Ok(dict) = object.cast_exact::<PyDict>() {
        // Some libraries write docstrings as they are imported, with random examples.
        let is_kept = |(key, _): &(Bound<PyAny>, _)| !key.is(intern!(object.py(), "__doc__"));
        members.extend(dict.iter().filter(is_kept).flat_map(<[_; 2]>::from));
    } else {
        add_referents(object, &mut members);
    }
    members
}
