"""Run a grid of models, and compare them in a report or in Weights & Biases."""
