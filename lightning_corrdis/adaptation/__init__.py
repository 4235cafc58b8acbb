"""Fast adaptation: disentangle a pair of factors after training, with a few labels."""
