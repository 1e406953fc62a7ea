//! Weights of a linear model, fitted online by Newton's method with exponential forgetting.

use serde::{Deserialize, Serialize};

use super::math::dot;

/// Examples between two updates of the weights. An update costs as much as many examples.
const BATCH: u32 = 4;

/// The weights before any data, and how fast data moves them.
pub(super) struct Prior<const N: usize> {
    pub weights: [f32; N],
    /// L2 penalty toward `weights`.
    pub l2_penalty: f32,
    /// The examples after which one has decayed to 1/e of its weight.
    pub memory: f32,
    /// The furthest that one update moves the weights, so that one odd minute undoes little.
    pub max_step: f32,
}

/// Allocates nothing until its first example.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Learner<const N: usize> {
    /// How far each weight is from the prior's.
    pub shifts: Vec<f32>,
    /// The loss's gradient, summed since the last update.
    pub gradient: Vec<f32>,
    /// The lower triangle of the Hessian, row by row.
    pub hessian: Vec<f32>,
    /// Examples since the last update.
    pub examples: u32,
}

impl<const N: usize> Learner<N> {
    /// From the fields of a learner with fewer weights. The further ones start at the prior.
    pub(crate) fn widened(mut self) -> Self {
        if !self.shifts.is_empty() {
            self.allocate();
        }
        self
    }

    fn allocate(&mut self) {
        for (cells, len) in [(&mut self.shifts, N), (&mut self.gradient, N), (&mut self.hessian, row(N))] {
            cells.resize(len, 0.0);
        }
    }

    pub(super) fn weights(&self, prior: &Prior<N>) -> [f32; N] {
        let mut weights = prior.weights;
        weights.iter_mut().zip(&self.shifts).for_each(|(weight, shift)| *weight += shift);
        weights
    }

    /// Takes one example of `K` cases, with the loss's first and second derivative in each.
    pub(super) fn learn<const K: usize>(
        &mut self,
        prior: &Prior<N>,
        inputs: &[[f32; K]; N],
        slopes: [f32; K],
        curvatures: [f32; K],
    ) {
        if self.shifts.is_empty() {
            self.allocate();
        }
        for (i, input) in inputs.iter().enumerate() {
            self.gradient[i] += dot(input, &slopes);
            let weighted: [f32; K] = std::array::from_fn(|k| input[k] * curvatures[k]);
            for (cell, other) in self.hessian[row(i)..row(i + 1)].iter_mut().zip(inputs) {
                *cell += dot(&weighted, other);
            }
        }
        self.examples += 1;
        if self.examples == BATCH {
            self.update(prior);
        }
    }

    fn update(&mut self, prior: &Prior<N>) {
        let fade = BATCH as f32 / prior.memory;
        // What fades is replaced by the prior, so a weight without evidence returns to it.
        let gradient = std::array::from_fn(|i| self.gradient[i] + fade * prior.l2_penalty * self.shifts[i]);
        let step = self.solve(gradient, prior.l2_penalty);
        if step.iter().all(|change| change.is_finite()) {
            let share = (prior.max_step / dot(&step, &step).sqrt()).min(1.0);
            self.shifts.iter_mut().zip(step).for_each(|(shift, change)| *shift -= share * change);
        }
        self.hessian.iter_mut().for_each(|cell| *cell *= 1.0 - fade);
        self.gradient.fill(0.0);
        self.examples = 0;
    }

    /// Solves `(hessian + l2_penalty × I) x = vector`, by Cholesky decomposition.
    fn solve(&self, mut vector: [f32; N], l2_penalty: f32) -> [f32; N] {
        /// Keeps inputs that move together from making the matrix singular within rounding.
        const JITTER: f32 = 1.0001;
        let mut columns = [[0.0; N]; N];
        for j in 0..N {
            let mut column = [0.0; N];
            (j..N).for_each(|i| column[i] = self.hessian[row(i) + j]);
            column[j] = column[j] * JITTER + l2_penalty;
            for earlier in &columns[..j] {
                (0..N).for_each(|i| column[i] -= earlier[i] * earlier[j]);
            }
            let scale = column[j].sqrt().recip();
            columns[j] = column.map(|cell| cell * scale);
            vector[j] *= scale;
            (j + 1..N).for_each(|i| vector[i] -= columns[j][i] * vector[j]);
        }
        for j in (0..N).rev() {
            vector[j] = (vector[j] - dot(&columns[j][j + 1..], &vector[j + 1..])) / columns[j][j];
        }
        vector
    }
}

/// Where row `i` of a triangle starts.
const fn row(i: usize) -> usize {
    i * (i + 1) / 2
}
