"""R-hat and effective sample sizes of many numbers at once (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

These are ArviZ's statistics. ArviZ takes the numbers one at a time, which for a network's tables lasts longer than
the Gibbs run that it judges.
"""

from __future__ import annotations

import numpy as np
from scipy import fft
from scipy.special import ndtri

_TAILS = (0.05, 0.95)


def chain_statistics(draws: np.ndarray) -> np.ndarray:
    """Rank-normalised split R-hat, bulk ESS and tail ESS of (numbers, chains, draws), as (3, numbers)."""
    half = draws.shape[2] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    scores = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    tails = [_effective_size(split <= cut) for cut in np.quantile(draws, _TAILS, axis=(1, 2), keepdims=True)]
    return np.array([np.fmax(_r_hat(scores), _r_hat(folded)), _effective_size(scores), np.min(tails, axis=0)])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Φ⁻¹((rank - 3/8) / (count + 1/4)), with tied draws sharing their average rank."""
    flat = draws.reshape(len(draws), -1)
    count, order = flat.shape[1], np.argsort(flat, axis=1)
    tied, places = np.diff(np.take_along_axis(flat, order, axis=1)) == 0, np.arange(count)
    first = np.maximum.accumulate(np.where(np.pad(tied, [(0, 0), (1, 0)]), 0, places), axis=1)
    last = np.minimum.accumulate(np.where(np.pad(tied, [(0, 0), (0, 1)]), count, places)[:, ::-1], axis=1)[:, ::-1]
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, ndtri((np.arange(2 * count - 1) / 2 + 5 / 8) / (count + 1 / 4))[first + last], 1)
    return scores.reshape(draws.shape)


def _r_hat(draws: np.ndarray) -> np.ndarray:
    within, between = draws.var(axis=2, ddof=1).mean(axis=1), draws.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt(1 - 1 / draws.shape[2] + between / within)


def _effective_size(draws: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence: autocorrelations are added in pairs, while those are positive."""
    count, chains, length = draws.shape
    means, size = draws.mean(axis=2), fft.next_fast_len(2 * length, real=True)
    spectra = fft.rfft(draws - means[..., None], size)
    covariance = fft.irfft((spectra.real**2 + spectra.imag**2).mean(axis=1), size)[:, :length] / length
    pooled = covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / pooled
    correlation[:, 0], most = 1, max((length - 1) // 2, 1)
    pairs = correlation[:, : 2 * most].reshape(count, most, 2).sum(axis=2)
    positive = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    summed = np.sum(np.minimum.accumulate(pairs[:, :-1], axis=1), axis=1, where=positive)
    time = 2 * summed - 1 + np.maximum(correlation[np.arange(count), 2 * positive.sum(axis=1)], 0)
    total = chains * length
    return np.where(pooled[:, 0] > 0, total / np.maximum(time, 1 / np.log10(total)), total)
