"""Moved to `tasks`."""

from lightning_corrdis.study.launch.tasks import stop_with_launcher

__all__ = ["stop_with_launcher"]
