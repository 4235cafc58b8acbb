"""Factors: their spaces, labels, joint distributions and dependence."""

from lightning_corrdis.factors.space import (
    DSPRITES,
    MPI3D,
    SHAPES3D,
    FactorSpace,
    find_factor,
    find_pair,
)

__all__ = ["DSPRITES", "MPI3D", "SHAPES3D", "FactorSpace", "find_factor", "find_pair"]
