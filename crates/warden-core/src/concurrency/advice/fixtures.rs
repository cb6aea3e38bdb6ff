//! Advice on fixtures that are set up more often than they need to be.

use std::collections::BTreeMap;

use super::{Advice, Adviser, MIN_SAVING_SECONDS};
use crate::concurrency::text::{estimate, plural, shortened};

impl Adviser<'_> {
    /// Suggests session scope for the costliest fixture with a narrower scope. Fixtures of the same
    /// name count as one.
    pub(super) fn narrow_fixture(&self) -> Option<Advice> {
        let suite = &self.model.suite;
        let name = |definition: usize| suite.definitions[definition].split('@').next();
        // For each name: the total seconds, the number of set-ups, and one of its fixtures.
        let mut totals = BTreeMap::<_, (f64, usize, usize)>::new();
        for (_, set_up) in &self.recording.set_ups {
            let fixture = &suite.fixtures[set_up.fixture];
            if !fixture.session_scoped {
                let (seconds, count, _) =
                    totals.entry(name(fixture.definition)?).or_insert((0.0, 0, set_up.fixture));
                *seconds += set_up.seconds;
                *count += 1;
            }
        }
        let (costliest, (seconds, count, merged)) =
            totals.into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
        if seconds < MIN_SAVING_SECONDS || count <= self.recording.plan.slots {
            return None;
        }
        let wall = self.wall_with(|model| {
            model.suite.fixtures[merged].session_scoped = true;
            model.fixtures[merged] = model.definitions[suite.fixtures[merged].definition];
            for fixture in model.suite.fixture_sets.iter_mut().flatten() {
                if name(suite.fixtures[*fixture].definition) == Some(costliest) {
                    *fixture = merged;
                }
            }
        });
        let (name, total) = (shortened(costliest.as_bytes()), estimate(seconds));
        let finding = format!("the fixture {name} is set up {count} times, in {total}");
        Some(self.advice("fixture_scope", &finding, "with session scope", wall))
    }

    /// Suggests `warden_run_once` for a session fixture. Workers set it up in parallel, so the
    /// saving is only the time that they lose by competing for the cores.
    pub(super) fn shared_fixture(&self) -> Option<Advice> {
        let suite = &self.model.suite;
        let repeated = self.findings.fixtures.iter().filter(|time| time.workers > 1);
        let time = repeated.max_by(|a, b| a.repeated_seconds.total_cmp(&b.repeated_seconds))?;
        let definition = suite.definitions.iter().position(|name| *name == time.definition)?;
        suite
            .fixtures
            .iter()
            .find(|fixture| fixture.definition == definition && fixture.session_scoped)?;
        let alone = self.model.definitions[definition].seconds;
        let wall = self.baseline() - (time.seconds / time.set_ups as f64 - alone);
        let wall = wall.max(self.findings.before_tests + alone + self.findings.after_tests);
        let name = shortened(time.definition.split('@').next()?.as_bytes());
        let finding = format!("{} each set up the fixture {name}", plural(time.workers, "worker"));
        Some(self.advice("run_once", &finding, "with warden_run_once", wall))
    }
}
