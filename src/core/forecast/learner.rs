//! Weights of a linear model, learned online by Newton's method with a fading memory.

use serde::{Deserialize, Serialize};

/// Lessons between two updates of the weights. An update costs as much as many lessons.
const BATCH: u32 = 4;

/// What a learner believes before any evidence, and how it weighs evidence.
pub struct Prior<const N: usize> {
    pub weights: [f32; N],
    /// The evidence that it takes to move a weight.
    pub firmness: f32,
    /// The lessons after which evidence has faded to a third.
    pub memory: f32,
    /// The furthest that one update moves the weights, so that one odd minute undoes little.
    pub stride: f32,
}

/// Holds nothing until its first lesson.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Learner<const N: usize> {
    /// How far each weight is from the prior's.
    shifts: Vec<f32>,
    /// The loss's slope since the last update.
    slope: Vec<f32>,
    /// The loss's second derivatives: the lower triangle, row by row.
    curvature: Vec<f32>,
    lessons: u32,
}

impl<const N: usize> Learner<N> {
    pub fn weights(&self, prior: &Prior<N>) -> [f32; N] {
        let mut weights = prior.weights;
        weights.iter_mut().zip(&self.shifts).for_each(|(weight, shift)| *weight += shift);
        weights
    }

    /// Takes one lesson of `K` cases, with the loss's first and second derivative in each.
    pub fn learn<const K: usize>(
        &mut self,
        prior: &Prior<N>,
        inputs: &[[f32; K]; N],
        slopes: [f32; K],
        curvatures: [f32; K],
    ) {
        if self.shifts.is_empty() {
            (self.shifts, self.slope, self.curvature) = (vec![0.0; N], vec![0.0; N], vec![0.0; row(N)]);
        }
        for (i, input) in inputs.iter().enumerate() {
            self.slope[i] += dot(input, &slopes);
            let weighted: [f32; K] = std::array::from_fn(|k| input[k] * curvatures[k]);
            for (cell, other) in self.curvature[row(i)..row(i + 1)].iter_mut().zip(inputs) {
                *cell += dot(&weighted, other);
            }
        }
        self.lessons += 1;
        if self.lessons == BATCH {
            self.update(prior);
        }
    }

    fn update(&mut self, prior: &Prior<N>) {
        let fade = BATCH as f32 / prior.memory;
        // What fades is replaced by the prior, so a weight without evidence returns to it.
        let slope = std::array::from_fn(|i| self.slope[i] + fade * prior.firmness * self.shifts[i]);
        let step = self.solve(slope, prior.firmness);
        if step.iter().all(|change| change.is_finite()) {
            let share = (prior.stride / dot(&step, &step).sqrt()).min(1.0);
            self.shifts.iter_mut().zip(step).for_each(|(shift, change)| *shift -= share * change);
        }
        self.curvature.iter_mut().for_each(|cell| *cell *= 1.0 - fade);
        self.slope.fill(0.0);
        self.lessons = 0;
    }

    /// Divides by the curvature plus `firmness`, by Cholesky's method.
    fn solve(&self, mut vector: [f32; N], firmness: f32) -> [f32; N] {
        /// Keeps inputs that move together from making the matrix singular within rounding.
        const STIFFENING: f32 = 1.0001;
        let mut columns = [[0.0; N]; N];
        for j in 0..N {
            let mut column = [0.0; N];
            (j..N).for_each(|i| column[i] = self.curvature[row(i) + j]);
            column[j] = column[j] * STIFFENING + firmness;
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

pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
