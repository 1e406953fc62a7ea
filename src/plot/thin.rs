//! Fewer points for the same picture.

/// Keeps the first, lowest, highest and last point of each stretch of `width`, and its first gap
/// (a value that is not finite), so that no spike or dip is lost. `points` rise in `x`.
pub(crate) fn keep_peaks(points: &[(f64, f64)], width: f64) -> Vec<(f64, f64)> {
    let mut kept = Vec::new();
    for stretch in points.chunk_by(|a, b| (a.0 / width).floor() == (b.0 / width).floor()) {
        let finite = || (0..stretch.len()).filter(|&index| stretch[index].1.is_finite());
        let by_value = |a: &usize, b: &usize| stretch[*a].1.total_cmp(&stretch[*b].1);
        let gap = stretch.iter().position(|(_, value)| !value.is_finite());
        let mut picks =
            [Some(0), finite().min_by(by_value), finite().max_by(by_value), gap, Some(stretch.len() - 1)];
        picks.sort_unstable();
        kept.extend(itertools::Itertools::dedup(picks.into_iter().flatten()).map(|index| stretch[index]));
    }
    kept
}
