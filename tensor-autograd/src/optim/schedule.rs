//! Learning rates that change with the step.

/// A factor on the learning rate, as a function of how many steps have been taken.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Schedule {
    /// Always 1.
    Constant,
    /// Multiplied by `gamma` after each run of steps: PyTorch's `StepLR`, or with `every: 1` its `ExponentialLR`.
    Steps {
        /// The steps in a run.
        every: u64,
        /// The factor between runs.
        gamma: f64,
    },
    /// In a straight line, and then level: `LinearLR`.
    Linear {
        /// The first factor.
        from: f64,
        /// The last factor.
        to: f64,
        /// The steps between them.
        steps: u64,
    },
    /// From 1 along half a cosine, and then level: `CosineAnnealingLR`.
    Cosine {
        /// The steps to the bottom.
        steps: u64,
        /// The factor there.
        floor: f64,
    },
    /// Rises evenly for so many steps, after which the other schedule starts.
    Warmup(u64, Box<Schedule>),
}

impl Schedule {
    /// This schedule, after a warm-up of `steps`.
    pub fn after_warmup(self, steps: u64) -> Self {
        Self::Warmup(steps, Box::new(self))
    }

    /// The factor for the step that follows `taken` others.
    pub fn factor(&self, taken: u64) -> f64 {
        let progress = |steps: u64| if taken >= steps { 1.0 } else { taken as f64 / steps as f64 };
        match *self {
            Self::Constant => 1.0,
            Self::Steps { every, gamma } => gamma.powf((taken / every.max(1)) as f64),
            Self::Linear { from, to, steps } => from + (to - from) * progress(steps),
            Self::Cosine { steps, floor } => {
                floor + (1.0 - floor) * (1.0 + (std::f64::consts::PI * progress(steps)).cos()) / 2.0
            }
            Self::Warmup(steps, _) if taken < steps => (taken + 1) as f64 / steps as f64,
            Self::Warmup(steps, ref after) => after.factor(taken - steps),
        }
    }
}
