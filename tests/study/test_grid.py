from collections import Counter

import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.study.grid import as_arguments, read_study


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_text(text, encoding=encoding)
        return read_study(tmp_path / "mine.yaml")

    return read_text


def commands(study):
    return [" ".join(as_arguments(point.flags)) for point in study.points]


def test_the_paper_has_the_published_grid():
    points = read_study("paper").points
    kinds = Counter(point.flags.get("data.mode", "none") for point in points)
    assert kinds == {"none": 2880, "observational": 360, "confounded": 720, "causal": 300}
    plain = [point.flags for point in points if "data.mode" not in point.flags]
    assert set(Counter((f["config"], f["data.sigma"]) for f in plain).values()) == {180}
    assert {point.flags["data.kernel"] for point in points} == {"band"}


def test_each_model_has_its_own_sweep(read):
    study = read("""
config: quickstart
axes: {data.sigma: [0.2, .inf]}
models:
  my_file.MyVAE: {weight: [1, 1e-4]}
  VAE:
  HFSVAE: [{beta: 0, gamma: 80}, {beta: 1, gamma: 1}]
""")
    assert study.name == "mine"
    assert len(study.points) == 2 * (2 + 1 + 2)
    assert {
        "--config quickstart --model my_file.MyVAE --data.sigma .inf --model.weight 1e-4",
        "--config quickstart --model VAE --data.sigma 0.2",
        "--config quickstart --model HFSVAE --data.sigma 0.2 --model.beta 0 --model.gamma 80",
    } < set(commands(study))


def test_a_part_overrides_the_top_and_inherits_the_rest(read):
    study = read("""
config: quickstart
axes: {data.sigma: [0.2, 0.4], seed_everything: 7}
parts:
  plain:
  pairs: {config: weak, set: {data.sigma: 0.1}}
""")
    seen = [(p.part, p.flags["config"], p.flags["data.sigma"]) for p in study.points]
    assert seen == [
        ("plain", "quickstart", 0.2),
        ("plain", "quickstart", 0.4),
        ("pairs", "weak", 0.1),
    ]
    assert {point.flags["seed_everything"] for point in study.points} == {7}


def test_nested_keys_equal_dotted_ones_and_values_can_move_together(read):
    nested = read(
        "config: a\nset: {data: {pair: [x, y]}}\naxes: {model: {init_args: {beta: [1, 2]}}}"
    )
    dotted = read("config: a\nset: {data.pair: [x, y]}\naxes: {model.beta: [1, 2]}", "utf-16")
    assert commands(nested) == commands(dotted)
    together = read("config: a\naxes: {data: [{source: s, sigma: 1}, {source: t, sigma: -2}]}")
    assert commands(together) == [
        "--config a --data.source s --data.sigma 1",
        "--config a --data.source t --data.sigma=-2",
    ]


def test_a_base_config_is_found_beside_the_study(read, tmp_path):
    (tmp_path / "base.yaml").touch()
    assert read("config: base.yaml").points[0].flags == {"config": str(tmp_path / "base.yaml")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no base config"),
        ("- a", "no mapping"),
        ("config: [a", "cannot be read as YAML"),
        ("config: a\naxis: {}", "unknown key 'axis'"),
        ("config: a\nparts: {p: {data.sigma: 1}}", "under set or axes"),
        ("config: a\naxes: {data.sigma: []}", "data.sigma has no values"),
        ("config: a\naxes: {x: [1]}\nset: {x: 2}", "both set and swept"),
        ("config: a\nmodels:\n  DIPVAE: {}\n  DIPVAE: {}", "line 4 repeats 'DIPVAE'"),
        ("config: a\nmodels: {BetaVAE: 4}", "the sweep of BetaVAE"),
        ("config: a\nset: {trainer.default_root_dir: b}", "--out"),
        ("config: a\nformat: 2", "upgrade"),
        (
            "config: a\naxes: {" + ", ".join(f"k{i}: [0, 1]" for i in range(40)) + "}",
            "over 100,000",
        ),
    ],
)
def test_a_bad_study_file_gets_one_line(read, text, message):
    with pytest.raises(CorrdisError, match=message) as raised:
        read(text)
    assert "mine.yaml" in str(raised.value)
    assert "\n" not in str(raised.value)


def test_an_unknown_study_lists_the_bundled_ones():
    with pytest.raises(CorrdisError, match=r"laptop, paper, .*smoke"):
        read_study("labtop")
