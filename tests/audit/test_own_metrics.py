import json
import sys
from pathlib import Path

import numpy as np
import pytest

from lightning_corrdis.commands.audit import main
from lightning_corrdis.errors import CorrdisError

OWN = """
from matplotlib.figure import Figure
from lightning_corrdis.evaluation import Findings, Metric

def width(evaluation):
    return {"width": evaluation.train.codes.shape[1], "never": float("nan")}

class Judge(Metric):
    def measure(self, evaluation):
        return Findings(verdicts=[{"factors": evaluation.names, "verdict": "separate"}])

    def headline(self, evaluation, record):
        yield "Judged: " + record.verdicts[0]["verdict"]

    def figures(self, evaluation, record):
        return {"judged": Figure((1, 1))}
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("own_metrics.py").write_text(OWN)
    rng = np.random.default_rng(0)
    np.savez("codes.npz", codes=rng.normal(size=(1500, 3)), factors=rng.integers(2, size=(1500, 2)))
    yield ["codes.npz", "--out", "out", "--metrics"]
    sys.modules.pop("own_metrics", None)


def test_an_audit_takes_a_users_metrics_by_import_path(own, capsys):
    main([*own, "own_metrics.Judge,own_metrics.width", "MCC"])
    content, out = json.loads(Path("out/scores.json").read_text()), capsys.readouterr().out
    assert content["scores"].keys() == {"width", "mcc"}
    assert content["verdicts"] == [{"factors": ["factor_0", "factor_1"], "verdict": "separate"}]
    assert "never" in content["protocol"]["skipped"]
    assert out.startswith("Judged: separate\n")
    assert out.count("Judged") == out.count("width 3") == 1
    assert Path("out/figures/judged.png").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("mug", "unknown metric 'mug'"),
        ("own_metrics.Jury", "cannot import"),
        ("own_metrics.Findings", "is no metric"),
    ],
)
def test_a_wrong_metric_is_named_before_any_work(own, name, cause):
    with pytest.raises(CorrdisError, match=cause):
        main([*own, name])
    assert not Path("out").exists()


def test_a_function_is_scored_on_both_distributions_and_leaves_no_trace(world):
    def rows(evaluation):
        return {"rows": len(evaluation.train.codes)}

    other = world.evaluation(world.ideal, rows=200, independent=None)
    evaluation = world.evaluation(world.ideal, independent=other)
    assert {"rows": 1000, "independent/rows": 200}.items() <= evaluation.record(
        [rows]
    ).scores.items()
    with pytest.raises(CorrdisError, match="unknown metric"):
        evaluation.record(["rows"])
