"""Layers, networks, distributions and losses: torch without Lightning."""
