"""Layers, networks, likelihoods, distributions and losses: torch without Lightning."""
