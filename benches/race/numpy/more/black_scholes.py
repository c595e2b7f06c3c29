"""Finance, vectorised: implied volatilities of calls, by Newton's method with a logistic cdf."""

import numpy as np


def cdf(x):
    return 1 / (1 + np.exp(-1.702 * x))


def main(spot, strikes, years, prices, rate, steps):
    sigma = np.full(len(strikes), 0.3)
    for _ in range(steps):
        spread = sigma * np.sqrt(years)
        d1 = (np.log(spot / strikes) + rate * years) / spread + 0.5 * spread
        value = spot * cdf(d1) - strikes * np.exp(-rate * years) * cdf(d1 - spread)
        vega = spot * np.sqrt(years) * np.exp(-0.5 * d1 * d1) * 0.3989422804014327
        sigma = np.minimum(np.maximum(sigma - (value - prices) / vega, 0.05), 2.0)
    return sigma


def inputs(rng):
    n = 40_000
    strikes, years = rng.uniform(95, 105, n), rng.uniform(0.5, 2, n)
    prices = rng.uniform(12, 20, n)
    return dict(spot=100.0, strikes=strikes, years=years, prices=prices, rate=0.02, steps=8)
