"""Moved to `encoding.export`."""

from lightning_corrdis.encoding.export import require_replaceable

__all__ = ["require_replaceable"]
