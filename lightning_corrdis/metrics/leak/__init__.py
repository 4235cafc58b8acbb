"""The conditional leak, from which every verdict on a pair of factors comes."""

from lightning_corrdis.metrics.leak.measuring import conditional_leak, pair_part, score_leak
from lightning_corrdis.metrics.leak.pair_leak import Direction, Leaks, PairLeak

__all__ = ["Direction", "Leaks", "PairLeak", "conditional_leak", "pair_part", "score_leak"]
