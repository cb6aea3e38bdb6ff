//! A pool that is a node of a cluster takes its tests, and its workers' numbers, from the hub.

use warden_protocol::event::{Event, NodeRequest};

use super::state::Pool;
use crate::{Error, NodeCommand};

impl Pool {
    pub(super) fn handle_hub_command(&mut self, command: NodeCommand) -> Result<(), Error> {
        match command {
            NodeCommand::WorkerNumber(number) => {
                if let Some(slot) = self.slots.iter().position(|slot| slot.awaits_number) {
                    self.slots[slot].awaits_number = false;
                    self.start_numbered(slot, number)?;
                }
            }
            NodeCommand::AddBatch { tests, quarantined, urgent, slots } => {
                if let Some(schedule) = self.control.state.scheduler_mut() {
                    schedule.hold(&tests, &slots);
                    schedule.add_batch(tests, urgent);
                    for test in quarantined {
                        self.control.state.quarantine(test);
                    }
                }
            }
            NodeCommand::Peaks(peaks) => {
                if let Some(schedule) = self.control.state.scheduler_mut() {
                    schedule.limit_memory(
                        &peaks,
                        self.memory.budget,
                        self.control.settings.workers,
                    );
                }
            }
            NodeCommand::GiveBack => {
                self.recall_leases();
                if let Some(schedule) = self.control.state.scheduler_mut() {
                    let tests = schedule.give_back(self.clock.now().as_secs_f64());
                    self.control.publish(Event::NodeRequest(NodeRequest::TakeBack(tests)));
                }
            }
        }
        Ok(())
    }
}
