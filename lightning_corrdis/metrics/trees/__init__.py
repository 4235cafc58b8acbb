"""Gradient-boosted trees that predict each factor from the codes."""
