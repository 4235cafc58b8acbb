import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pytorch_lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from lightning_corrdis.commands import main
from lightning_corrdis.encoding import encode
from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import read_codes
from lightning_corrdis.models import VAE, load_model
from lightning_corrdis.sources import open_source

STORED_CVAE = Path(__file__).parents[1] / "data/format-1/cvae/checkpoints/last.ckpt"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """That of a VAE of grey pictures."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("run") / "last.ckpt"
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    trainer = Trainer(max_steps=1, accelerator="cpu", **quiet)
    trainer.fit(VAE(shape=(1, 8, 8), latents=2), DataLoader(torch.rand(4, 1, 8, 8), batch_size=4))
    trainer.save_checkpoint(path)
    return path


def codes_in(path):
    return read_codes(path, partial=True).codes


def means(batch):
    return batch.mean((2, 3))


@pytest.mark.parametrize("out", ["codes.npz", "deep/codes.CSV"])
def test_the_file_has_each_pictures_code_labels_part_and_name(photos, out):
    main(["encode", "mine.Means", "photos", "--out", out, "--batch-size", "5"])
    file = read_codes(out, partial=True)
    assert_allclose(file.codes, photos, atol=1e-6)
    assert file.ids == tuple(f"{row}.png" for row in range(12))
    assert file.labels.classes == (("gull", "wren"), ("land", "water"))
    assert_array_equal(file.labels.values[:6].T, [[0, 1, 0, 1, 0, 1], [0, 0, 1, 1, np.nan, 0]])
    assert_array_equal(file.split, np.arange(12) % 3)
    assert not list(Path(out).parent.glob(".*partial*"))


@pytest.mark.parametrize("name", ["instance", "factory", "means", "decorated", "instance.forward"])
def test_any_kind_of_import_path_gives_the_same_codes(photos, name):
    encode(f"mine.{name}", "photos", "codes.npz", resolution=8)
    assert_allclose(codes_in("codes.npz"), photos, atol=1e-6)
    made_by = json.loads(str(np.load("codes.npz")["made_by"]))
    assert made_by["encoder"] == f"mine.{name}"
    assert "8 x 8 px" in made_by["preprocessing"]


def test_a_transform_gets_each_picture_at_its_own_size(photos):
    sizes = codes_in(encode("mine:sizes", "photos", "codes.npz"))
    assert sizes.tolist() == [[16, 20 + row] for row in range(12)]


def test_a_module_gets_the_channels_of_its_first_convolution_and_is_left_as_it_was(tmp_path):
    grey = np.random.default_rng(0).integers(256, size=(7, 6, 6), dtype=np.uint8)
    network = nn.Sequential(nn.Conv2d(3, 4, 6), nn.BatchNorm2d(4), nn.Dropout().eval())
    found = codes_in(encode(network, grey, tmp_path / "codes.npz", batch_size=3))
    assert [layer.training for layer in network] == [True, True, False]
    expected = network.eval()(torch.tensor(grey / 255).float()[:, None].expand(-1, 3, -1, -1))
    assert_allclose(found, expected.detach().flatten(1), atol=1e-5)


def test_a_datasets_own_normalisation_reaches_the_encoder(tmp_path):
    pictures = 3 * torch.randn(9, 3, 6, 6, generator=torch.Generator().manual_seed(0))
    dataset = TensorDataset(pictures, torch.arange(9) % 2)
    found = codes_in(encode(means, dataset, tmp_path / "codes.npz"))
    assert_allclose(found, means(pictures), atol=1e-6)
    with pytest.raises(CorrdisError, match="Dataset"):
        encode((means, np.asarray), dataset, tmp_path / "codes.npz")


def test_a_checkpoint_prepares_pictures_as_its_model_does(photos, checkpoint):
    Image.radial_gradient("L").save("photos/3.png")
    model = load_model(checkpoint)
    expected = model(model.preprocess([f"photos/{row}.png" for row in range(12)])).detach()
    assert_allclose(codes_in(encode(checkpoint, "photos", "codes.npz")), expected, atol=1e-5)


def test_a_model_of_vectors_takes_only_vectors_of_its_width(tmp_path):
    vectors = torch.randn(16, 5, generator=torch.Generator().manual_seed(0)) * 100
    model = VAE(shape=(5,), latents=2)
    model.x_scale.fit(vectors)
    found = codes_in(encode(model, vectors, tmp_path / "codes.npz"))
    assert_allclose(found, model(vectors).detach(), atol=1e-5)
    with pytest.raises(CorrdisError, match=r"\(5,\).*\(4,\)"):
        encode(model, vectors[:, :4], tmp_path / "codes.npz")


def test_a_sample_keeps_codes_and_labels_together(photos):
    file = read_codes(encode("mine.Means", "photos", "codes.npz", rows=7), partial=True)
    rows = np.array([int(Path(name).stem) for name in file.ids])
    assert len(rows) == 7
    assert_allclose(file.codes, photos[rows], atol=1e-6)
    assert_array_equal(file.split, rows % 3)

    file = read_codes(encode(means, "dsprites_rendered", "grid.npz", rows=40, resolution=16))
    grid, rows = open_source("dsprites_rendered", 16), np.array(file.ids, int)
    assert_allclose(file.codes, means(grid.images(rows)), atol=1 / 255)
    assert_array_equal(file.labels.values[:, 0], grid.factors(rows)[:, 0])


def test_the_codes_are_never_all_in_memory(tmp_path):
    source = open_source(np.arange(10_000, dtype=np.float32).reshape(-1, 2))
    tracemalloc.start()
    encode(lambda batch: batch.repeat(1, 2000), source, tmp_path / "codes.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "codes.npz").stat().st_size / 2  # numpy saves 16 MB at a time.


def test_a_failure_halfway_keeps_the_older_file(photos):
    before = Path(encode("mine.Means", "photos", "codes.npz")).read_bytes()

    def spoiled(batch):
        return means(batch) / (abs(means(batch) - torch.tensor(photos[9])) > 1e-4)

    with pytest.raises(CorrdisError, match=r"9\.png"):
        encode(spoiled, "photos", "codes.npz", resolution=4, batch_size=4)
    assert Path("codes.npz").read_bytes() == before
    assert not list(Path().glob(".*partial*"))


@pytest.mark.parametrize(
    ("encoder", "cause"),
    [
        (lambda batch: batch, r"\(12, 3, 4, 4\)"),
        (lambda batch: means(batch).T, r"\(3, 12\)"),
        (lambda batch: {"pooled": batch}, "pooled"),
        (lambda batch: batch @ torch.ones(9, 2), r"RuntimeError"),
        (nn.Linear, "Linear"),
        (lambda: None, "NoneType"),
    ],
)
def test_a_faulty_encoder_is_told_its_fault(photos, encoder, cause):
    with pytest.raises(CorrdisError, match=cause):
        encode(encoder, "photos", "codes.npz", resolution=4)


def test_rows_without_labels_give_a_codes_file_too(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    for out in "codes.npz", "codes.csv":
        file = read_codes(encode(nn.Identity(), vectors, tmp_path / out), partial=True)
        assert_allclose(file.codes, vectors, rtol=1e-6)
        assert (file.labels.names, file.split) == ((), None)


def test_a_value_that_is_declared_missing_is_no_label(photos):
    rows = "".join(f"{i}.png,{['near', 'far', 'unsure'][i % 3]}\n" for i in range(30))
    Path("few").mkdir()
    Path("few/labels.csv").write_text("file,place\n" + rows)
    picture = next(Path("photos").rglob("*.png"))
    for i in range(30):
        Path(f"few/{i}.png").write_bytes(picture.read_bytes())
    main(["encode", "mine.Means", "few", "--missing", "unsure", "--out", "codes.npz"])
    assert set(read_codes("codes.npz").labels.classes[0]) == {"near", "far"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mine.means photos", "--resolution"),
        ("mine.sizes photos --resolution 8 8", "--resolution"),
        ("mine.absent photos", "mine.absent"),
        ("mine.py photos", "my_file.encoder"),
        ("resnet18 photos", "timm:NAME"),
        ("last.ckpt photos", "last.ckpt"),
        ("photos mine.Means", "photos"),
        ("mine.Means photos --device abacus", "abacus"),
        ("mine.Means photos --batch-size 0", "batch size"),
        ("mine.Means photos --factors beak", "beak"),
        ("mine.Means photos --out codes.txt", ".npz"),
        ("mine.Means photos --out photos/labels.csv", "labels.csv"),
        ("mine.Means photos --out vectors.npz", "vectors.npz"),
        ("mine.means vectors.npz --out ./vectors.npz", "input"),
        ("CVAE photos", "VAE"),
        ("VAE photos --resolution 99", "--resolution"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(photos, checkpoint, line, cause, capsys):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*.[cn][sp][vz]")}

    np.savez("vectors.npz", codes=photos)
    before = files()
    stored = {"VAE": checkpoint, "CVAE": STORED_CVAE}
    with pytest.raises(SystemExit, match="2"):
        main(["encode", "--out", "codes.npz", *(str(stored.get(w, w)) for w in line.split())])
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert files() == before


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_codes_of_the_cpu(photos):
    network = nn.Sequential(nn.Conv2d(3, 64, 4), nn.Conv2d(64, 64, 5))
    on_gpu = encode(network, "photos", "gpu.npz", resolution=8)
    on_cpu = encode(network, "photos", "cpu.npz", resolution=8, device="cpu")
    assert (on_gpu.made_by["device"], network[0].weight.device.type) == ("cuda", "cpu")
    assert_allclose(codes_in(on_gpu), codes_in(on_cpu), atol=1e-5)
