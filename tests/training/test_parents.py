"""`--init_from`: a new run from another run's weights."""

import shutil

import pytest
import torch
import yaml

from lightning_corrdis.commands import main
from lightning_corrdis.io.checkpoint_files import hash_weights

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")


@pytest.fixture(scope="module")
def parent(corrdis, tmp_path_factory):
    return corrdis.fit(tmp_path_factory.mktemp("parent"), settings={"data.sigma": 0.7})


def start(parent, folder, *flags):
    main(
        list(map(str, ["fit", "--init_from", parent, "--trainer.default_root_dir", folder, *flags]))
    )


def test_a_child_takes_the_networks_that_fit_and_names_its_parent(
    corrdis, parent, tmp_path, capsys
):
    before, theirs = parent.read_bytes(), torch.load(parent)["state_dict"]
    other = ["--model", "FactorVAE", "--model.discriminator_width", 16, "--seed_everything", 1]
    start(parent, tmp_path, *other, "--model.learning_rate", 1e-30, "--trainer.max_steps", 2)
    assert "discriminator" in capsys.readouterr().err
    child = corrdis.saved(tmp_path)
    torch.testing.assert_close({name: child["state_dict"][name] for name in theirs}, theirs)
    made = child["corrdis"]["provenance"]
    assert (child["global_step"], made["data"]["sigma"]) == (2, 0.7)
    named = {"path": str(parent), "step": 4, "weights": hash_weights(theirs)}
    assert named.items() <= made["parent"].items() and parent.read_bytes() == before
    assert hash_weights(theirs) != hash_weights({k: v + 1e-3 for k, v in theirs.items()})


def test_a_child_resumes_without_its_parent_and_adds_up_its_minutes(corrdis, parent, tmp_path):
    copy = shutil.copy(parent, tmp_path / "copy.ckpt")
    start(copy, tmp_path / "whole")
    start(copy, tmp_path / "parts", "--trainer.max_steps", 2, "--ckpt_path", "last")
    copy.unlink()
    half = corrdis.saved(tmp_path / "parts")
    half["corrdis"]["provenance"]["minutes"] = 90
    torch.save(half, corrdis.last(tmp_path / "parts"))
    start(copy, tmp_path / "parts", "--trainer.max_steps", 4, "--ckpt_path", "last")
    whole, parts = (corrdis.saved(tmp_path / name) for name in ("whole", "parts"))
    torch.testing.assert_close(whole["state_dict"], parts["state_dict"], rtol=0, atol=0)
    first, second = (saved["corrdis"]["provenance"] for saved in (whole, parts))
    assert first["parent"] == second["parent"] and 0 < first["minutes"] < 90 < second["minutes"]


def test_weights_that_do_not_fit_and_the_parents_folder_are_refused(parent, tmp_path, capsys):
    for folder, flags, message in (
        (tmp_path / "child", ["--model.latents", 3], "latents"),
        (parent.parents[1], [], "--ckpt_path"),
    ):
        with pytest.raises(SystemExit):
            start(parent, folder, *flags)
        assert message in capsys.readouterr().err
    assert not (tmp_path / "child").exists()


def test_a_benchmarks_sigma_does_not_follow_its_weights_to_own_data(corrdis, tmp_path):
    corrdis.fit(tmp_path / "first", settings={"data.source": "shapes3d_rendered"})
    corrdis.fit(tmp_path / "second", settings={"init_from": tmp_path / "first"})
    configs = [(tmp_path / run / "config.yaml").read_text() for run in ("first", "second")]
    assert [yaml.safe_load(text)["data"]["init_args"]["sigma"] for text in configs] == [0.2, None]
