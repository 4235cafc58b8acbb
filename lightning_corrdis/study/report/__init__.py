"""Compare finished runs in a table and a page."""
