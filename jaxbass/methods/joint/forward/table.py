"""A study's runs as the compiled programs take them: padded, so that most studies share a shape."""

from typing import Any, NamedTuple

import numpy as np

from jaxbass.basics.ragged import some_of
from jaxbass.methods.joint import constants as c
from jaxbass.methods.joint.forward.interface import Runs
from jaxbass.methods.joint.forward.linear import linear_columns, linear_terms
from jaxbass.runtime import pad, round_up


class Table(NamedTuple):
    """The linear terms are the constant, those of `linear_terms`, and more constants as padding."""

    x: Any  # [condition, run]
    y: Any  # [summary, run]
    weights: Any  # [run]: 0 for padding
    part: Any  # [run]: the part that it was dealt into
    checked: Any  # [MOST_TUNING_RUNS]: places of the runs that stand for all in costly steps, padded with −1
    levels: Any  # [condition]
    columns: Any  # [linear term, run]
    owners: Any  # [linear term, condition]: the share of a condition's kernel scales that each term has
    outputs: Any  # the number of summaries, less the padding

    @classmethod
    def of(cls, runs: Runs) -> "Table":
        (count, conditions), outputs = runs.x.shape, runs.y.shape[1]
        rows, inputs = round_up(count, c.RUNS_STEP), linear_terms(runs.levels).input[:, 0]
        columns = np.ones((round_up(1 + len(inputs), c.CONDITIONS_STEP), rows))
        columns[1 : 1 + len(inputs), :count] = linear_columns(runs.x, runs.levels).T
        owners = np.zeros((len(columns), round_up(conditions, c.CONDITIONS_STEP)))
        # Two levels differ in two terms, so with half each they are as far apart as the ends of a range.
        owners[1 + np.arange(len(inputs)), inputs] = np.where(runs.levels[inputs] > 0, 0.5, 1)
        return cls(
            x=pad(pad(runs.x.T, rows, 1), owners.shape[1]),
            y=pad(pad(runs.y.T, rows, 1), round_up(outputs, c.SUMMARIES_STEP)),
            weights=pad(runs.weights, rows),
            part=pad(np.random.default_rng(runs.seed).permutation(count) % c.PARTS, rows),
            checked=pad(some_of(count, c.MOST_TUNING_RUNS) + 1, c.MOST_TUNING_RUNS) - 1,
            levels=pad(runs.levels, owners.shape[1]),
            columns=columns,
            owners=owners,
            outputs=np.int64(outputs),
        )
