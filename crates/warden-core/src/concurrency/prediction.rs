//! Ties the [`CostModel`] to the measured run, so that wall time, lower bounds and predictions agree.

use super::bound::Bound;
use super::forecast::CostModel;

/// The wall time for one number of workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    pub workers: usize,
    /// Never less than `lower_bound`.
    pub seconds: f64,
    pub lower_bound: f64,
}

/// The source of every predicted time in a report.
pub struct Predictor {
    /// The prediction for the unchanged run, with history.
    pub baseline: Prediction,
    /// The measured wall time.
    wall: f64,
    /// The part of the measured time that the simulation does not reproduce, such as respawns. It
    /// is added to each prediction.
    unexplained: f64,
}

impl Predictor {
    /// A plan with history would have saved at most `avoidable` seconds of the `wall` time.
    pub fn new(model: &CostModel, workers: usize, wall: f64, avoidable: f64) -> Self {
        let bound = Bound::new(model);
        let simulated = model.wall_seconds(&bound, workers);
        // The model's costs are averages, so its bound may be a little above what was measured.
        let lower_bound = model.lower_bound(&bound, workers).min(wall);
        let seconds = simulated.max(wall - avoidable).clamp(lower_bound, wall);
        let baseline = Prediction { workers, seconds, lower_bound };
        Self { baseline, wall, unexplained: seconds - simulated }
    }

    /// The `model` may differ from the recorded one.
    pub fn predict(&self, model: &CostModel, workers: usize) -> Prediction {
        let bound = Bound::new(model);
        let mut lower_bound = model.lower_bound(&bound, workers);
        if workers >= self.baseline.workers {
            lower_bound = lower_bound.min(self.wall);
        }
        let seconds = (model.wall_seconds(&bound, workers) + self.unexplained).max(lower_bound);
        Prediction { workers, seconds, lower_bound }
    }
}
