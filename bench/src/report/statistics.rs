//! The formulas behind a report (docs/comparisons.md).

/// The 97.5th percentile of the normal distribution.
const Z: f64 = 1.959_963_984_540_054;
/// The 80th percentile, for a power of 80%.
const Z_POWER: f64 = 0.841_621_233_572_914_3;

/// Returns the bounds of the 95% Wilson score interval.
pub fn compute_wilson_interval(rate: f64, task_count: usize) -> [f64; 2] {
    let z_squared_over_n = Z * Z / task_count as f64;
    let margin = (z_squared_over_n * rate * (1.0 - rate) + z_squared_over_n.powi(2) / 4.0).sqrt();
    let compute_bound =
        |offset: f64| (rate + z_squared_over_n / 2.0 + offset) / (1.0 + z_squared_over_n);
    [compute_bound(-margin).clamp(0.0, rate), compute_bound(margin).clamp(rate, 1.0)]
}

/// Returns the p-value of the exact two-sided sign test. On paired binary outcomes, that is
/// McNemar's exact test.
pub fn compute_sign_test(win_count: usize, loss_count: usize) -> f64 {
    let trial_count = (win_count + loss_count) as f64;
    // The binomial terms are computed as logarithms, since 2 to the power of 1,024 overflows.
    let mut log_term = -trial_count * 2f64.ln();
    let mut tail_probability = 0.0;
    for success_count in 0..=win_count.min(loss_count) {
        tail_probability += log_term.exp();
        log_term += ((trial_count - success_count as f64) / (success_count as f64 + 1.0)).ln();
    }
    (2.0 * tail_probability).min(1.0)
}

/// Returns the 95% interval of the mean of paired `differences`, each from -1 to 1. It is Bonett
/// and Price's: a Wald interval after one win and one loss are added, so its width is never 0.
pub fn compute_paired_interval(differences: &[f64]) -> [f64; 2] {
    let count = differences.len() as f64 + 2.0;
    let mean = differences.iter().sum::<f64>() / count;
    let mean_square = (differences.iter().map(|it| it * it).sum::<f64>() + 2.0) / count;
    let margin = Z * ((mean_square - mean * mean) / count).sqrt();
    [(mean - margin).max(-1.0), (mean + margin).min(1.0)]
}

/// Returns the number of tasks at which the sign test has a power of 80%, if wins and losses are
/// as frequent as here; `None` if they are equal. It is the normal approximation, with a
/// continuity correction because the test is exact.
pub fn estimate_sample_size(win_count: usize, loss_count: usize, task_count: usize) -> Option<u64> {
    if win_count == loss_count {
        return None;
    }
    let discordant_rate = (win_count + loss_count) as f64 / task_count as f64;
    let effect = win_count.abs_diff(loss_count) as f64 / task_count as f64;
    let spread = Z * discordant_rate.sqrt() + Z_POWER * (discordant_rate - effect * effect).sqrt();
    // The positive root of `effect * n - 1 = spread * sqrt(n)`, a quadratic in `sqrt(n)`.
    let root = (spread + (spread * spread + 4.0 * effect).sqrt()) / (2.0 * effect);
    Some((root * root).ceil() as u64)
}
