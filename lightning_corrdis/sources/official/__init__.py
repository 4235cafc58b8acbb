"""The field's published datasets, in their own formats."""
