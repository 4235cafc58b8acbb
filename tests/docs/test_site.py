import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lightning_corrdis import __version__

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_site_builds_without_a_warning_and_fetches_nothing(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    assert 'id="lightning_corrdis.models.BetaVAE"' in (tmp_path / "api/models.html").read_text()
    for page in tmp_path.rglob("*.html"):
        assert not re.search(
            r'<(?:link|script|img)[^>]+(?:href|src)="(?:http|//)', page.read_text()
        )


def test_the_citation_names_this_release():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == __version__
