"""Have a study's run save and stop when its launcher dies, even of SIGKILL."""

import os
import signal
import threading
import time

LAUNCHER = "CORRDIS_LAUNCHER"
"""The environment variable in which a launcher gives a run its process id."""
SAVE_SECONDS = 120
_POLL_SECONDS = 0.2


def stop_with_launcher() -> None:
    """Watch the launcher that started this process, if one did. Windows does not tell."""
    launcher = os.environ.pop(LAUNCHER, None)
    if launcher and os.name == "posix":
        threading.Thread(target=_watch, args=[int(launcher)], daemon=True).start()


def _watch(launcher: int) -> None:
    while os.getppid() == launcher:
        time.sleep(_POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SAVE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)
