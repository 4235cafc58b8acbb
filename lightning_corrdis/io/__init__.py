"""Read and write files: arrays, tables, records and checkpoints."""
