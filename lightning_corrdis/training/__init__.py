"""From a config to a trained, scored run."""
