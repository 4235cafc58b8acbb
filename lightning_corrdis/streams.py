"""Random streams: the one place where a seed and a purpose become a generator."""

from enum import IntEnum

import numpy as np


def batch_number(step: int, part: int) -> int:
    """What seeds a batch and its noise, where a step accumulates the gradients of several parts."""
    return step + part * 2**40


class Stream(IntEnum):
    """What a generator is for. The numbers decide every seeded result, so none may change.

    Two purposes share a number only where they never draw from the same rows.
    """

    SHUFFLE = BATCHES = UNFAIRNESS = 0
    NOISE = INTERVENTIONS = 1
    SCORED_ROWS = 2
    TEST_ROWS = LABELLED_ROWS = 3
    TEST_NOISE = 4
    UNSEEN_ROWS = VALIDATION_NOISE = 5
    VALIDATION_ROWS = 6
    LEAK = 7
    BASELINE = 8
    LABELLED_BATCHES = 9
    TRANSFORMS = 10
    BALANCING = 11
    SUGGESTIONS = 12
    IDENTITIES = 13
    SPLIT = 14
    SHIFTED_ROWS = 15

    def rng(self, seed: int = 0, *counters: int) -> np.random.Generator:
        """The generator for this purpose, at a step or any other counters.

        >>> Stream.BATCHES.rng(1, 7).random() == Stream.BATCHES.rng(1, 7).random()
        True
        """
        return np.random.default_rng([seed, self.value, *counters])

    def torch_seed(self, seed: int = 0, *counters: int) -> int:
        """The same as a number that seeds one of torch's generators."""
        sequence = np.random.SeedSequence([seed, self.value, *counters])
        return int(sequence.generate_state(1, np.uint64)[0])
