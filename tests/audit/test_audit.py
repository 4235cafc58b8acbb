import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lightning_corrdis import audit
from lightning_corrdis.commands.audit import main
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.evaluation.audit import evaluate_codes
from lightning_corrdis.io.tables import read_codes

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A CSV file in the current folder, whose first latent mixes `pet` and `weight`."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    pet, side = rng.integers(2, size=(2, 150))
    weight = pet + 0.3 * rng.normal(size=150)
    frame = pd.DataFrame({"z1": pet + weight, "z2": side + 0.1 * rng.normal(size=150)})
    frame = frame.assign(side=side, pet=np.array(["cat", "dog"])[pet], weight=weight)
    frame.to_csv("codes.csv")
    return frame


def scores(folder):
    return json.loads(Path(folder, "scores.json").read_text())


def test_the_command_ranks_pairs_and_draws_without_torch(table):
    program = (
        "import sys; from lightning_corrdis.commands import main; main(['audit', 'codes.csv']);"
        "assert not {'torch', 'pytorch_lightning', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    out = Path("runs", "audit-codes")
    assert len((done.stdout + done.stderr).splitlines()) <= 25 and str(out) in done.stdout
    content = scores(out)
    assert [content["factors"][i] for i in content["matrices"]["ranking"][0]] == ["pet", "weight"]
    assert content["protocol"]["source"] == "codes.csv"
    assert content["protocol"]["split"] == "a seeded shuffle"
    assert {path.name for path in (out / "figures").iterdir()} >= {
        f"{name}.{suffix}"
        for name in ("importance", "dendrogram", "pair_latents", "parity")
        for suffix in ("png", "pdf")
    }


def test_the_command_and_the_call_agree_on_every_option(table):
    table.rename(columns={"z1": "mu_a", "z2": "mu_b"}).to_csv("codes.csv")
    flags = "--pair PET side --trees sklearn --seed 3 --codes mu_* --factors pet side"
    flags += " --metrics disentanglement"
    main(["codes.csv", "--out", "out", "--continuous", "side", *flags.split()])
    options = {"codes": ["mu_*"], "factors": ["pet", "side"], "continuous": ["side"]}
    options["metrics"] = ["disentanglement"]
    record = audit("codes.csv", ("pet", "side"), trees="sklearn", seed=3, **options)
    assert scores("out")["scores"] == record.scores
    expected = {"pair": ["pet", "side"], "trees": "sklearn", "seed": 3, "continuous": ["side"]}
    assert expected.items() <= scores("out")["protocol"].items()


def test_rows_are_split_by_the_file_or_else_by_the_seed(table):
    file = read_codes("codes.csv")
    first, again, other = (evaluate_codes(file, seed=seed) for seed in (0, 0, 1))
    assert (len(first.train.codes), len(first.test.codes)) == (100, 50)
    assert {*first.train.codes[:, 0], *first.test.codes[:, 0]} == {*file.codes[:, 0]}
    assert first.test.codes.tolist() == again.test.codes.tolist() != other.test.codes.tolist()

    table.assign(is_test=table.index < 20).to_csv("codes.csv")
    marked = evaluate_codes(read_codes("codes.csv"), seed=5)
    np.testing.assert_allclose(marked.test.codes[:, 0], table.z1[:20])
    np.testing.assert_allclose(marked.test.labels.values[:, 2], table.weight[:20])


def test_a_second_audit_takes_a_new_folder_or_replaces_its_own_files(table):
    for _ in range(2):
        main(["codes.csv", "--factors", "side"])
    assert {path.name for path in Path("runs").iterdir()} == {"audit-codes", "audit-codes-2"}
    drawn = Path("runs/audit-codes/figures")
    drawn.mkdir(exist_ok=True)
    for name in "dendrogram.png", "mine.png":
        (drawn / name).write_text("mine")
    table[["z1", "z2"]].to_csv("codes.csv")
    main(["codes.csv", "--out", "runs/audit-codes"])
    assert scores("runs/audit-codes")["factors"] == []
    assert {path.name for path in drawn.iterdir()} == {"dendrogram.png", "mine.png"}


@pytest.mark.parametrize(
    "files",
    [
        {"scores.json": '{"format": 1, "protocol": {"steps": 4000}}'},
        {"scores.json": "a user's own"},
        {"config.yaml": "seed_everything: 0", "checkpoints/last.ckpt": "weights"},
    ],
)
def test_what_no_audit_wrote_is_left_alone(table, files):
    for name, text in files.items():
        Path("run", name).parent.mkdir(exist_ok=True, parents=True)
        Path("run", name).write_text(text)
    with pytest.raises(CorrdisError, match="run"):
        main(["codes.csv", "--out", "run"])
    found = (path for path in Path("run").rglob("*") if path.is_file())
    assert {path.relative_to("run").as_posix(): path.read_text() for path in found} == files


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.npz", "missing.npz"),
        ("codes.csv --pair pet colour", "colour"),
        ("codes.csv --pair pet pet", "pet"),
        ("codes.csv --pair pet", "--pair"),
        ("codes.csv --trees forest", "sklearn"),
        ("codes.csv --seed -1", "seed"),
        ("codes.csv --discrete colour", "colour"),
        ("codes.csv --out codes.csv", "codes.csv"),
        ("lopsided.csv", "test rows"),
        ("by_pet.csv", "pet.*--factors"),
    ],
)
def test_a_mistake_is_named_before_any_work(table, arguments, cause):
    table.assign(is_test=table.index < 2).to_csv("lopsided.csv")
    table.assign(is_test=table.pet == "cat").to_csv("by_pet.csv")
    with pytest.raises(CorrdisError, match=cause) as caught:
        main(arguments.split())
    assert "\n" not in str(caught.value)
    assert not Path("runs").exists()


def test_the_smallest_file_with_one_latent_is_scored(table):
    np.savez("least.npz", codes=table.z1[:20], factors=np.c_[table.side, np.arange(150) % 7][:20])
    record = audit("least.npz", ("factor_0", "factor_1"))
    assert record.scores["entanglement/pair"] == pytest.approx(1)
    assert "entanglement/median_other" not in record.scores
