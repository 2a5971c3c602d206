"""A ReLU network's passes, a block of rows at a time so that activations stay in cache.

`sizes` runs from the number of features to 1. `parameters` holds each layer's (out, in) weights
and then its biases, end to end. Activations are (units, rows).
"""

import numpy as np

from zipline_statarb.arrays import Floats, Indices, kernel
from zipline_statarb.models.blocks import add_outer, aligned_zeros, multiply, read_block
from zipline_statarb.models.lanes import LANES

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
    """A block for the features, then one for each layer."""
    return [aligned_zeros(units, BLOCK) for units in sizes]


@kernel
def _forward(layers: list[tuple[Floats, Floats]], values: list[Floats]) -> None:
    """From the features in `values[0]`, fill in each layer's outputs."""
    for index, (weights, biases) in enumerate(layers):
        output = values[index + 1]
        multiply(weights, values[index], output)
        floor = np.float32(0.0 if index < len(layers) - 1 else -np.inf)
        for unit in range(len(biases)):
            bias = biases[unit]
            for row in range(BLOCK):
                value = output[unit, row] + bias
                output[unit, row] = floor if value <= floor else value


@kernel
def network_scores(parameters: Floats, sizes: Indices, features: Floats) -> Floats:
    layers, values = layers_of(parameters, sizes), _buffers(sizes)
    scores, last = np.empty(len(features)), values[-1]
    for first in range(0, len(features), BLOCK):
        count, found = read_block(features, first, values[0]), scores[first:]
        _forward(layers, values)
        for row in range(count):
            found[row] = last[0, row]
    return scores


@kernel
def network_gradient(
    parameters: Floats, sizes: Indices, features: Floats, by_score: Floats
) -> Floats:
    """The gradient by parameters, given the gradient by scores."""
    gradient = np.zeros_like(parameters)
    layers, totals = layers_of(parameters, sizes), layers_of(gradient, sizes)
    values, pulls = _buffers(sizes), _buffers(sizes)
    by_lane = [aligned_zeros(len(weights), weights.shape[1] * LANES) for weights, _ in layers]
    for first in range(0, len(features), BLOCK):
        count = read_block(features, first, values[0])
        _forward(layers, values)
        top, wanted = pulls[-1], by_score[first:]
        for row in range(BLOCK):
            top[0, row] = wanted[row] if row < count else 0.0
        for index in range(len(layers) - 1, -1, -1):
            pull, output, by_biases = pulls[index + 1], values[index + 1], totals[index][1]
            floor = np.float32(0.0 if index < len(layers) - 1 else -np.inf)
            for unit in range(len(pull)):
                total = np.float32(0.0)
                for row in range(BLOCK):
                    pull[unit, row] *= np.float32(output[unit, row] > floor)
                    total += pull[unit, row]
                by_biases[unit] += total
            add_outer(pull, values[index], by_lane[index])
            if index:
                multiply(layers[index][0].T, pull, pulls[index])
    for index, (by_weights, _) in enumerate(totals):
        flat, lanes = by_weights.ravel(), by_lane[index].reshape(-1, LANES)
        for weight in range(len(flat)):
            for lane in range(LANES):
                flat[weight] += lanes[weight, lane]
    return gradient


@kernel
def network_credit(
    parameters: Floats, sizes: Indices, features: Floats, secants: bool, credit: Floats
) -> None:
    """Fill `credit` with each feature times the score's slope in it.

    With `secants` a ReLU's slope is taken from the zero reference, which gives DeepSHAP.
    """
    nearest = _SAME_AS_REFERENCE if secants else np.inf
    layers, values, pulls = layers_of(parameters, sizes), _buffers(sizes), _buffers(sizes)
    zero_values, zero_sums, sums = _buffers(sizes), _buffers(sizes), _buffers(sizes)
    _forward(layers, zero_values)
    for index, (weights, _) in enumerate(layers):
        multiply(weights, zero_values[index], zero_sums[index + 1])
    inputs, slopes = values[0], pulls[0]
    pulls[-1][:] = 1.0
    for first in range(0, len(features), BLOCK):
        count, found = read_block(features, first, inputs), credit[first:]
        _forward(layers, values)
        for index in range(len(layers) - 1, 0, -1):
            pull, total, output = pulls[index], sums[index], values[index]
            multiply(layers[index][0].T, pulls[index + 1], pull)
            weights, biases = layers[index - 1]
            multiply(weights, values[index - 1], total)
            for unit in range(len(pull)):
                bias, zero_output = biases[unit], zero_values[index][unit, 0]
                zero_sum = zero_sums[index][unit, 0] + bias
                for row in range(BLOCK):
                    run = (total[unit, row] + bias) - zero_sum
                    secant = (output[unit, row] - zero_output) / run
                    tangent = np.float32(output[unit, row] > 0)
                    pull[unit, row] *= secant if abs(run) >= nearest else tangent
        multiply(layers[0][0].T, pulls[1], slopes)
        for row in range(count):
            for feature in range(len(inputs)):
                found[row, feature] = slopes[feature, row] * inputs[feature, row]
