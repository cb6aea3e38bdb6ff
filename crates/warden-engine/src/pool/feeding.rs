//! A pool that is a node of a cluster takes its tests, and its workers' numbers, from the hub.

use super::state::{Error, Pool};
use crate::{Event, NodeCommand};

impl Pool {
    pub(super) fn obey_hub(&mut self, command: NodeCommand) -> Result<(), Error> {
        if matches!(command, NodeCommand::GiveBack) {
            self.recall_leases();
        }
        match (command, &mut self.dispatch) {
            (NodeCommand::Number(number), _) => {
                if let Some(slot) = self.slots.iter().position(|slot| slot.awaits_number) {
                    self.slots[slot].awaits_number = false;
                    self.start_numbered(slot, number)?;
                }
            }
            (NodeCommand::Feed { tests, flaky, urgent }, Some(dispatch)) => {
                dispatch.flaky.extend(flaky.into_iter().map(|test| (test, String::new())));
                dispatch.schedule.feed(tests, urgent);
            }
            (NodeCommand::GiveBack, Some(dispatch)) => {
                let tests = dispatch.schedule.unfeed(self.clock.now().as_secs_f64());
                self.events.push(Event::GaveBack { tests });
            }
            (NodeCommand::NoMore, Some(dispatch)) => dispatch.schedule.stop_feeding(),
            (_, None) => {}
        }
        Ok(())
    }
}
