//! Advice on groups, locks and serial tests.

use super::{Advice, Adviser, MIN_SAVING_SECONDS};
use crate::concurrency::bound::{Bound, Chain};
use crate::concurrency::forecast::CostModel;
use crate::concurrency::text::{estimate, plural, shortened};
use warden_protocol::collection::Test;
use warden_protocol::timeline::IdleCause;

/// A kind of constraint is named only if the advice would lose this share of its saving without it.
const MIN_SHARE_OF_SAVING: f64 = 0.1;

/// A kind of rule that keeps tests from running in parallel.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Constraint {
    Group,
    Lock,
    Serial,
}

fn remove(kinds: &[Constraint], model: &mut CostModel) {
    for test in &mut model.suite.tests {
        for kind in kinds {
            kind.remove_from(test);
        }
    }
}

impl Constraint {
    const ALL: [Self; 3] = [Self::Group, Self::Lock, Self::Serial];

    fn others(self, among: &[Self]) -> Vec<Self> {
        among.iter().copied().filter(|&other| other != self).collect()
    }

    fn remove_from(self, test: &mut Test) {
        match self {
            Self::Group => test.group = None,
            Self::Lock => test.locks.clear(),
            Self::Serial => test.serial = false,
        }
    }

    fn longest_chain(self, model: &CostModel) -> Chain {
        let bound = Bound::new(model);
        match self {
            Self::Group => bound.longest_group,
            Self::Lock => bound.longest_lock,
            Self::Serial => bound.serial,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Group => "groups",
            Self::Lock => "locks",
            Self::Serial => "serial marks",
        }
    }
}

impl Adviser<'_> {
    /// Names the kinds of constraint that hold the run up, each with its longest case.
    pub(super) fn constraints(&self) -> Option<Advice> {
        let blocked: f64 = self.findings.span_lengths(&[IdleCause::GroupOrLock]).sum();
        if blocked < MIN_SAVING_SECONDS {
            return None;
        }
        let mut named = Constraint::ALL.to_vec();
        named.retain(|&kind| !self.chain(kind).tests.is_empty());
        let mut wall = self.wall_without(&named);
        let tolerated = wall + (self.baseline() - wall) * MIN_SHARE_OF_SAVING;
        for kind in named.clone() {
            let others = kind.others(&named);
            if others.is_empty() {
                break;
            }
            let wall_without_others = self.wall_without(&others);
            if wall_without_others <= tolerated {
                (named, wall) = (others, wall_without_others);
            }
        }
        let findings: Vec<_> = named.iter().map(|&kind| self.describe(kind)).collect();
        let kinds: Vec<_> = named.iter().map(|kind| kind.words()).collect();
        let change = format!("without {}", kinds.join(" or "));
        Some(self.advice("constraints", &findings.join(", and "), &change, wall))
    }

    fn wall_without(&self, kinds: &[Constraint]) -> f64 {
        self.wall_with(|model| remove(kinds, model))
    }

    /// The longest case of a kind, even if another kind hides it, as a group hides its tests' lock.
    fn chain(&self, kind: Constraint) -> Chain {
        let chain = kind.longest_chain(self.model);
        if !chain.tests.is_empty() {
            return chain;
        }
        let mut model = self.model.clone();
        remove(&kind.others(&Constraint::ALL), &mut model);
        kind.longest_chain(&model)
    }

    fn describe(&self, kind: Constraint) -> String {
        let chain = self.chain(kind);
        let (tests, seconds) = (self.name(&chain), estimate(chain.seconds));
        let marked =
            chain.tests.iter().filter(|&&test| self.model.suite.tests[test].serial).count();
        match kind {
            Constraint::Group => format!("{tests} run as one group for {seconds}"),
            Constraint::Lock => format!("{tests} hold one lock for {seconds}"),
            Constraint::Serial if chain.tests.len() == 1 => {
                format!("{tests} runs alone for {seconds}")
            }
            Constraint::Serial if marked < chain.tests.len() => format!(
                "{tests} run alone for {seconds}, because loadfile, loadscope or a group spreads \
                 the serial mark of {marked} to the rest"
            ),
            Constraint::Serial => format!("{tests} run alone for {seconds}"),
        }
    }

    /// Names the chain by the function, class or file that has all its tests, or else by the first.
    fn name(&self, chain: &Chain) -> String {
        let (first, count) = (self.id(chain.tests[0]), chain.tests.len());
        if count == 1 {
            return shortened(first);
        }
        let is_boundary = |rest: &[u8]| rest.starts_with(b"::") || rest.starts_with(b"[");
        let is_shared = |parent: &&[u8]| {
            (chain.tests.iter()).all(|&t| self.id(t).strip_prefix(*parent).is_some_and(is_boundary))
        };
        let name_length = first.iter().position(|&byte| byte == b'[').unwrap_or(first.len());
        match (1..=name_length).rev().map(|length| &first[..length]).find(is_shared) {
            Some(parent) => format!("{count} tests of {}", shortened(parent)),
            None => format!("{} and {}", shortened(first), plural(count - 1, "other test")),
        }
    }
}
