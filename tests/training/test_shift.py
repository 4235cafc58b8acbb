"""A frozen read-out under another correlation, on data where its accuracy has a closed form."""

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

from lightning_corrdis import CorrdisError, CorrelatedDataModule, callbacks
from lightning_corrdis.factors.joint import gaussian_table
from lightning_corrdis.models import Autoencoder, ConditionalMI, Gaussian
from lightning_corrdis.models.conditional_mi import shuffle_within
from lightning_corrdis.nn.batches import Batch

pytestmark = pytest.mark.filterwarnings("ignore::lightning_corrdis.errors.CorrdisWarning")

QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
AGREE = [[0.45, 0.05], [0.05, 0.45]]


class OnlyB(Autoencoder):
    """Its code holds b and nothing of a, so a read-out of a is right where the two agree."""

    def represent(self, images):
        return getattr(images, "images", images)[:, [1, 2]]


def rows(agree=0.5, count=4000):
    rng = np.random.default_rng(0)
    a = rng.integers(2, size=count)
    factors = np.column_stack([a, np.where(rng.random(count) < agree, a, 1 - a)])
    vectors = np.column_stack([factors, a * 0]) + rng.normal(0, 0.05, (count, 3))
    return {"vectors": vectors.astype("f4"), "factors": factors, "factor_names": ["a", "b"]}


def scored(folder, data, model=None):
    evaluator = callbacks.Evaluator(figures=False, independent=False, test_rows=2000)
    chosen = [evaluator, callbacks.Disentanglement(), callbacks.Leak(), callbacks.Shift()]
    trainer = Trainer(
        max_steps=1, callbacks=chosen, default_root_dir=folder, accelerator="cpu", **QUIET
    )
    if model:
        trainer.test(model, datamodule=data, verbose=False)
    else:
        trainer.fit(model := OnlyB((3,), 2, hidden=[4]), datamodule=data)
    return model, evaluator.latest.record


@pytest.mark.parametrize("made", [True, False], ids=["resampled", "as they are"])
def test_a_shortcut_falls_from_the_agreement_to_its_complement(tmp_path, made):
    data = CorrelatedDataModule(
        rows(0.5 if made else 0.9), ["a", "b"], table=AGREE if made else None
    )
    record = scored(tmp_path, data)[1]
    for shift, accuracy in {"same": 0.9, "independent": 0.5, "opposite": 0.1}.items():
        assert record.scores[f"shift/{shift}/a"] == pytest.approx(accuracy, abs=0.04)
        assert record.scores[f"shift/{shift}/b"] == 1
    assert "opposite" in record.text()


def test_uneven_classes_without_a_correlation_have_a_flat_curve(tmp_path):
    data = CorrelatedDataModule(rows(), ["b", "a"], table=[[9, 1], [9, 1]])
    scores = scored(tmp_path, data)[1].scores
    curve = [scores[f"shift/{shift}/a"] for shift in ("same", "independent", "opposite")]
    assert curve == pytest.approx([0.9] * 3, abs=0.04)


def test_a_head_that_reads_its_own_factor_is_unmoved(tmp_path):
    model = ConditionalMI(shape=(3,), latents=2, hidden=[4])
    model.represent = lambda vectors: vectors[:, :2] - 0.5
    for head in model.heads:
        head.load_state_dict({"weight": torch.tensor([[-1.0], [1.0]]), "bias": torch.zeros(2)})
    scores = scored(tmp_path, CorrelatedDataModule(rows(), ["a", "b"], table=AGREE), model)[
        1
    ].scores
    assert [score for key, score in scores.items() if key.startswith("heads/")] == [1] * 6


def test_a_test_on_inverted_data_does_not_refit(tmp_path):
    model, before = scored(tmp_path / "a", CorrelatedDataModule(rows(), ["a", "b"], table=AGREE))
    inverted = CorrelatedDataModule(rows(), ["a", "b"], table=AGREE, invert=True)
    after = scored(tmp_path / "b", inverted, model)[1].scores
    assert after["accuracy/a"] == pytest.approx(0.1, abs=0.04) and after["data/pearson_r"] < 0
    assert after["probe_accuracy/a"] < 0.3  # It counts each resampled row once.
    assert all(after[key] == score for key, score in before.scores.items() if "shift/" in key)

    other = scored(tmp_path / "c", CorrelatedDataModule(rows(count=900), ["a", "b"]), model)[1]
    assert "other data" in other.skipped["shift/*"]


def test_a_shift_that_the_test_rows_cannot_show_is_left_out(tmp_path):
    record = scored(tmp_path, CorrelatedDataModule(rows(agree=1), ["a", "b"]))[1]
    assert record.scores["shift/same/a"] == 1 and "shift/opposite/a" not in record.scores
    assert record.undefined(["shift/independent/a", "shift/opposite/a"]).keys() == {
        "shift/independent/a",
        "shift/opposite/a",
    }


@pytest.mark.parametrize("change", [["--data.invert", "true"], ["--data.sigma", "inf"]])
def test_unseen_means_unseen_in_training(corrdis, small_grid, tmp_path, change):
    settings = {"data.sigma": 0.2, "evaluation.extra": "[ood]", "evaluation.independent": "false"}
    corrdis.fit(tmp_path, settings=small_grid | settings)
    corrdis.again("test", tmp_path, *change)
    own, other = (corrdis.record(f)["scores"] for f in (tmp_path, *tmp_path.glob("other-scores/*")))
    keys = [key for key in own if key.startswith(("ood/", "shift/"))]
    assert len(keys) > 15 and {k: other[k] for k in keys} == pytest.approx(
        {k: own[k] for k in keys}
    )


def test_each_pair_may_have_its_own_sigma(corrdis, small_grid, tmp_path):
    pairs = [["object_size", "azimuth"], ["floor_color", "wall_color"]]
    first, second = CorrelatedDataModule(pair=pairs, sigma=[0.2, np.inf]).joint.tables
    assert np.array_equal(first, gaussian_table(8, 15, 0.2)) and (second == 1).all()
    with pytest.raises(CorrdisError, match="3 values of sigma for 2 pairs"):
        CorrelatedDataModule(pair=pairs, sigma=[0.2, 0.3, 0.4])

    settings = {"data.pair": "[[a,b],[a,c]]", "data.sigma": "[0.5,inf]", "trainer.logger": "null"}
    corrdis.fit(tmp_path, settings=small_grid | settings | {"evaluation.figures": "true"})
    assert corrdis.record(tmp_path)["protocol"]["sigma"] == [0.5, "inf"]


def test_a_conditional_shuffle_keeps_each_row_in_its_class():
    torch.manual_seed(0)
    groups = torch.randint(-1, 4, (200,))
    partners = shuffle_within(groups)
    assert groups[partners].equal(groups) and partners.sort().values.equal(torch.arange(200))
    assert (partners != torch.arange(200)).float().mean() > 0.9


@pytest.mark.parametrize(("independence", "nats"), [("conditional", 0), ("unconditional", 0.368)])
def test_ideal_codes_are_dependent_but_not_given_a_factor(independence, nats):
    """With 90% agreement the factors share log 2 - H(0.9) nats, and none once either is known."""
    torch.manual_seed(0)
    model = ConditionalMI(1, independence, shape=(3,), latents=2, hidden=[4], learning_rate=3e-3)
    model.encode = lambda batch: Gaussian(batch.labels, torch.full_like(batch.labels, -6))
    factors = torch.tensor(rows(0.9)["factors"]).float()
    optimizer = torch.optim.Adam(model.adversaries.parameters(), 3e-3)
    for chosen in [*torch.randint(4000, (100, 256)), torch.arange(4000)]:
        terms = model(Batch(torch.zeros(len(chosen), 3), labels=factors[chosen]))
        optimizer.zero_grad()
        terms["adversaries"].backward()
        optimizer.step()
    assert terms["information"].item() / 2 == pytest.approx(nats, abs=0.08)
