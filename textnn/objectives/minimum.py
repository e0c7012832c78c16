"""Minimising a smooth function of a few numbers. Importing `scipy.optimize` would take longer than all its uses."""

from collections.abc import Callable

import numpy as np

from textnn.runtime.ragged import Array

_GOLDEN, _PRECISION = (5**0.5 - 1) / 2, 0.01
_MOST_STEPS, _MOST_HALVINGS, _LEAST_GAIN = 60, 25, 1e-6


def least(function: Callable[[float], float], low: float, high: float) -> float:
    """Where a function of one number is least, by golden-section search."""
    inner, outer = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    at_inner, at_outer = function(inner), function(outer)
    while high - low > _PRECISION:
        if at_inner <= at_outer:
            high, outer, at_outer = outer, inner, at_inner
            inner = high - _GOLDEN * (high - low)
            at_inner = function(inner)
        else:
            low, inner, at_inner = inner, outer, at_outer
            outer = low + _GOLDEN * (high - low)
            at_outer = function(outer)
    return float((low + high) / 2)


def least_within(function: Callable[[Array], tuple[float, Array]], start: Array, most: Array) -> tuple[Array, float]:
    """The point from 0 to `most` where it is least, and its value there, by projected BFGS. It gives its gradient."""
    point = start.clip(0, most)
    value, gradient = function(point)
    curvature = np.eye(len(point)) * max(float(np.linalg.norm(gradient)), 1e-9)
    for number in range(_MOST_STEPS):
        free = ~((point <= 0) & (gradient > 0)) & ~((point >= most) & (gradient < 0))
        direction = np.zeros(len(point))
        direction[free] = -np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        for halvings in range(_MOST_HALVINGS):
            trial = (point + direction / 2**halvings).clip(0, most)
            new_value, new_gradient = function(trial)
            if new_value <= value:
                break
        else:
            break
        step, change, gain = trial - point, new_gradient - gradient, value - new_value
        point, value, gradient = trial, new_value, new_gradient
        if gain <= _LEAST_GAIN * abs(value) and number >= len(point):
            break
        if step @ change > 1e-12:
            expected = curvature @ step
            curvature += np.outer(change, change) / (step @ change) - np.outer(expected, expected) / (step @ expected)
    return point, float(value)
