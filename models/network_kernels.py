"""A ReLU network's passes, a block of rows at a time so that activations stay in cache.

`sizes` runs from the number of features to 1. `parameters` holds each layer's (out, in) weights
and then its biases, end to end. Activations are (units, rows).
"""

import numpy as np

from zipline_statarb.arrays import Floats, Indices, kernel

BLOCK = 128
_SAME_AS_REFERENCE = 1e-6


@kernel
def layers_of(parameters: Floats, sizes: Indices) -> list[tuple[Floats, Floats]]:
    """Each layer's weights and biases, as views."""
    layers, first = [], 0
    for index in range(len(sizes) - 1):
        inputs, units = sizes[index], sizes[index + 1]
        middle = first + units * inputs
        weights = parameters[first:middle].reshape(units, inputs)
        layers.append((weights, parameters[middle : middle + units]))
        first = middle + units
    return layers


@kernel
def _buffers(sizes: Indices) -> list[Floats]:
    return [np.zeros((units, BLOCK), np.float32) for units in sizes[1:]]


@kernel
def _block(features: Floats, first: int) -> Floats:
    """A whole block, padded with zeros, so that a row's score does not depend on its neighbours."""
    rows = features[first : first + BLOCK]
    if len(rows) == BLOCK:
        return rows
    padded = np.zeros((BLOCK, features.shape[1]), np.float32)
    for row in range(len(rows)):
        for feature in range(rows.shape[1]):
            padded[row, feature] = rows[row, feature]
    return padded


@kernel
def _forward(
    layers: list[tuple[Floats, Floats]], rows: Floats, sums: list[Floats], outputs: list[Floats]
) -> None:
    """Fill each layer's weighted `sums`, without the bias, and its `outputs`."""
    for index, (weights, biases) in enumerate(layers):
        total, output = sums[index], outputs[index]
        if index:
            np.dot(weights, outputs[index - 1], total)
        else:
            np.dot(weights, rows.T, total)
        floor = np.float32(0.0 if index < len(layers) - 1 else -np.inf)
        for unit in range(len(biases)):
            bias = biases[unit]
            for row in range(BLOCK):
                value = total[unit, row] + bias
                output[unit, row] = value if value > floor else floor


@kernel
def network_scores(parameters: Floats, sizes: Indices, features: Floats) -> Floats:
    layers, sums, outputs = layers_of(parameters, sizes), _buffers(sizes), _buffers(sizes)
    scores = np.empty(len(features))
    for first in range(0, len(features), BLOCK):
        _forward(layers, _block(features, first), sums, outputs)
        last = outputs[-1]
        for row in range(min(BLOCK, len(features) - first)):
            scores[first + row] = last[0, row]
    return scores


@kernel
def network_gradient(
    parameters: Floats, sizes: Indices, features: Floats, by_score: Floats
) -> Floats:
    """The gradient by parameters, given the gradient by scores."""
    gradient, step = np.zeros_like(parameters), np.zeros_like(parameters)
    layers, steps = layers_of(parameters, sizes), layers_of(step, sizes)
    pulls, outputs = _buffers(sizes), _buffers(sizes)
    for first in range(0, len(features), BLOCK):
        rows = _block(features, first)
        _forward(layers, rows, pulls, outputs)
        top, wanted = pulls[-1], by_score[first : first + BLOCK]
        for row in range(BLOCK):
            top[0, row] = wanted[row] if row < len(wanted) else 0.0
        for index in range(len(layers) - 1, -1, -1):
            pull, (by_weights, by_biases) = pulls[index], steps[index]
            for unit in range(len(pull)):
                total = np.float32(0.0)
                for row in range(BLOCK):
                    total += pull[unit, row]
                by_biases[unit] = total
            if index == 0:
                np.dot(pull, rows, by_weights)
                break
            below, active = pulls[index - 1], outputs[index - 1]
            np.dot(pull, active.T, by_weights)
            np.dot(layers[index][0].T, pull, below)
            for unit in range(len(below)):
                for row in range(BLOCK):
                    below[unit, row] *= np.float32(active[unit, row] > 0)
        for index in range(len(step)):
            gradient[index] += step[index]
    return gradient


@kernel
def network_credit(parameters: Floats, sizes: Indices, features: Floats, secants: bool) -> Floats:
    """Each feature times the score's slope in it.

    With `secants` a ReLU's slope is taken from the zero reference, which gives DeepSHAP.
    """
    nearest = _SAME_AS_REFERENCE if secants else np.inf
    layers, sums, outputs = layers_of(parameters, sizes), _buffers(sizes), _buffers(sizes)
    zero_sums, zero_outputs, pulls = _buffers(sizes), _buffers(sizes), _buffers(sizes)
    _forward(layers, _block(features, len(features)), zero_sums, zero_outputs)
    values, slopes = np.empty_like(features), np.empty((BLOCK, sizes[0]), np.float32)
    pulls[-1][:] = 1.0
    for first in range(0, len(features), BLOCK):
        rows = _block(features, first)
        _forward(layers, rows, sums, outputs)
        for index in range(len(layers) - 2, -1, -1):
            pull, total, output = pulls[index], sums[index], outputs[index]
            np.dot(layers[index + 1][0].T, pulls[index + 1], pull)
            for unit in range(len(pull)):
                bias, zero_output = layers[index][1][unit], zero_outputs[index][unit, 0]
                zero_sum = zero_sums[index][unit, 0] + bias
                for row in range(BLOCK):
                    run = (total[unit, row] + bias) - zero_sum
                    secant = (output[unit, row] - zero_output) / run
                    tangent = np.float32(output[unit, row] > 0)
                    pull[unit, row] *= secant if abs(run) >= nearest else tangent
        np.dot(pulls[0].T, layers[0][0], slopes)
        for row in range(min(BLOCK, len(features) - first)):
            for feature in range(sizes[0]):
                values[first + row, feature] = slopes[row, feature] * rows[row, feature]
    return values
