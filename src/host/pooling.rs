//! Finds an error that is too small in any one component, but shared by all: `n = β·a`.

use super::stencil::Estimate;

/// Fewer samples than this say too little about a shared factor.
pub(crate) const LEAST_SAMPLES: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Fit {
    pub beta: f64,
    pub error: f64,
    /// The share of the weight that lies nearer to `β·a` than to `a`.
    support: f64,
}

impl Fit {
    /// Fits pairs of an analytic value and an estimate. No single pair may outweigh the rest.
    pub fn of(pairs: &[(f64, Estimate)], outputs: usize) -> Option<Self> {
        let usable = |(analytic, estimate): &&(f64, Estimate)| analytic.abs() > estimate.uncertainty();
        let pairs: Vec<_> = pairs.iter().filter(usable).collect();
        if pairs.len() < LEAST_SAMPLES {
            return None;
        }
        let weight = |a: f64, n: &Estimate| a * a / (n.uncertainty().powi(2) + (0.01 * a).powi(2));
        let total: f64 = pairs.iter().map(|(a, n)| weight(*a, n)).sum();
        let mean = |term: &dyn Fn(f64, &Estimate, f64) -> f64| {
            pairs
                .iter()
                .map(|(a, n)| (*a, n, weight(*a, n) / total))
                .map(|(a, n, share)| share * term(a, n, share))
                .sum::<f64>()
        };
        let beta = mean(&|a, n, _| n.slope / a);
        let scatter = mean(&|a, n, share| share * (n.slope / a - beta).powi(2).max((n.noise / a).powi(2))).sqrt();
        // Curvature may bias every estimate the same way, so it does not average out.
        let bias = mean(&|a, n, _| (n.roughness - 3.0 * n.noise).max(0.0) / a.abs()) / 4.0;
        // Like components that share few outputs also share those outputs' rounding errors.
        let shared = if outputs < LEAST_SAMPLES {
            mean(&|a, n, _| 2.0 * n.noise / a.abs()) / (outputs as f64).sqrt()
        } else {
            0.0
        };
        let support = mean(&|a, n, _| f64::from((n.slope - beta * a).abs() < (n.slope - a).abs()));
        Some(Self { beta, error: 4.0 * scatter + bias + shared, support })
    }

    /// Whether a closer look might reject the factor. In half precision, where single components
    /// seldom show a few percent, that is whenever this fit cannot exclude as much.
    pub fn hints(&self, rel_tol: f64, half_precision: bool) -> bool {
        if half_precision {
            return self.rejects(rel_tol) || (self.beta - 1.0).abs() + self.error > 1.5 * rel_tol;
        }
        Self { error: self.error / 3.0, ..*self }.rejects(rel_tol)
    }

    /// Whether the factor is surely further from one than half of `rel_tol`. A large one is for lone probes to show.
    pub fn rejects(&self, rel_tol: f64) -> bool {
        let excess = (self.beta - 1.0).abs();
        excess > rel_tol / 2.0 + self.error && excess < 0.5 && self.support > 0.6
    }
}
