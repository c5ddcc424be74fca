"""Wilson's score interval for a binomial proportion."""

import numpy as np
from scipy.stats import norm

from ..utils.arrays import Array

_Z_95 = float(norm.ppf(0.975))


def compute_wilson_interval(hits: Array, trials: Array) -> tuple[Array, Array, Array]:
    """Return the rates `hits / trials` and their lower and upper 95% bounds, element-wise.

    Unlike SciPy's, it accepts arrays, fractional counts and 0 trials, which give (0, 0, 1).
    """
    rates = np.clip(hits / np.where(trials > 0, trials, 1), 0, 1)
    centres = (hits + _Z_95**2 / 2) / (trials + _Z_95**2)
    radii = _Z_95 * np.sqrt(hits * (1 - rates) + _Z_95**2 / 4) / (trials + _Z_95**2)
    return rates, (centres - radii).clip(0), (centres + radii).clip(max=1)
