"""A table reads the same however it was saved, or gets a message that names the cause."""

import csv

import numpy as np
import pandas as pd
import pytest

from lightning_corrdis.errors import CorrdisError, CorrdisWarning
from lightning_corrdis.io.tables import delimited, read_codes


def plain(frame, lineterminator="\n", **options):
    text = frame.to_csv(index=False, lineterminator="\n", **options)
    return text.replace("\n", lineterminator)


def grouped(frame, thousands, decimal):
    marks = str.maketrans(",.", thousands + decimal)
    frame = frame.assign(**{c: frame[c].map("{:,}".format) for c in ("size", "mass")})
    for name in ("z0", "z1", "z2", "size", "mass"):
        frame[name] = [str(cell).translate(marks) for cell in frame[name]]
    return plain(frame, sep="\t")


def from_r(frame, **options):
    frame = frame.set_axis([str(row + 1) for row in frame.index])
    return frame.to_csv(quoting=csv.QUOTE_NONNUMERIC, **options)


FORMS = {
    "clean": plain,
    "pandas index": lambda f: f.to_csv(),
    "index saved twice": lambda f: f.reset_index(names="Unnamed: 0").to_csv(),
    "repeating index": lambda f: f.set_axis(f.index % 3).to_csv(),
    "two-level index": lambda f: f.set_axis([f.index % 3, f.index]).to_csv(),
    "counter": lambda f: f.rename_axis("X").to_csv(),
    "id last": lambda f: plain(f.assign(SampleID=[f"s{i}" for i in f.index])),
    "file names": lambda f: plain(f.assign(file=[f"{i}.png" for i in f.index])),
    "write.csv": from_r,
    "write.csv2": lambda f: f.to_csv(sep=";", decimal=","),
    "write.table": lambda f: from_r(f, sep=" ", index_label=False),
    "quoted": lambda f: plain(f, quoting=csv.QUOTE_ALL),
    "tabs": lambda f: plain(f, sep="\t"),
    "tabs and decimal commas": lambda f: plain(f, sep="\t", decimal=","),
    "quoted decimal commas": lambda f: plain(f, decimal=","),
    "semicolons": lambda f: plain(f, sep=";"),
    "thousands commas": lambda f: grouped(f, ",", "."),
    "thousands points": lambda f: grouped(f, ".", ","),
    "byte-order mark": lambda f: "\ufeff" + plain(f),
    "empty rows": lambda f: "\n" + plain(f, lineterminator="\r\n,,,,,\r\n\r\n"),
    "title": lambda f: "Codes of run 3, seed 0\n\n" + plain(f),
    "padded title": lambda f: "Codes;;;;;\nMade;2024;;;;\n" + plain(f, sep=";", decimal=","),
    "groups above the header": lambda f: "codes,,,factors,,more\n" + plain(f),
    "sep line": lambda f: "sep=;\n" + plain(f, sep=";"),
    "upper case": lambda f: plain(f.rename(columns=str.upper)),
    "savetxt": lambda f: "# " + plain(f),
    "savetxt with spaces": lambda f: "# " + plain(f, sep=" "),
    "trailing separators": lambda f: plain(f, lineterminator=",\n"),
    "trailing below the header": lambda f: plain(f, lineterminator=",\n").replace(",\n", "\n", 1),
    "two files joined": lambda f: plain(f[:40]) + plain(f[40:]),
    "codes last and reversed": lambda f: plain(f[["shape", "size", "mass", "z2", "z1", "z0"]]),
}


def assert_holds(file, frame):
    np.testing.assert_array_equal(file.codes, frame[["z0", "z1", "z2"]])
    labels = file.labels
    assert [name.lower() for name in labels.names] == ["shape", "size", "mass"]
    assert labels.classes == (("café, oval", "heart", "square"), ("2", "10", "1500"), None)
    assert labels.ordered == (False, True, True)
    for i, name in enumerate(["shape", "size"]):
        np.testing.assert_array_equal(labels.values[:, i], pd.Categorical(frame[name]).codes)
    np.testing.assert_array_equal(labels.values[:, 2], frame["mass"])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_one(frame, save, form):
    assert_holds(read_codes(save(FORMS[form](frame))), frame)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_spreadsheet_encodings(frame, save, encoding):
    assert_holds(read_codes(save(frame, encoding)), frame)


def test_valid_utf8_is_utf8_however_odd(frame, save):
    text = plain(frame.assign(shape=["−−−−", "é"] * 45)).replace("-", "−").replace("e−", "e-")
    file = read_codes(save(text))
    assert file.labels.classes[0] == ("é", "−−−−")
    np.testing.assert_array_equal(file.codes, frame[["z0", "z1", "z2"]])


def test_another_encoding_is_named_or_given(frame, save):
    with pytest.warns(CorrdisWarning, match="read as cp1252.*--encoding"):
        assert_holds(read_codes(save(frame, "cp1252")), frame)
    path = save(frame.assign(shape=["Łódź", "Plzeň"] * 45), "cp1250")
    assert read_codes(path, encoding="cp1250").labels.classes[0] == ("Plzeň", "Łódź")
    for encoding, message in ("utf-8", "name its encoding"), ("klingon", "unknown encoding"):
        with pytest.raises(CorrdisError, match=message):
            read_codes(path, encoding=encoding)


@pytest.mark.parametrize("options", [{"sep": ";", "decimal": ","}, {"sep": " "}, {"sep": "|"}])
@pytest.mark.parametrize("columns", [["z0", "size"], ["z0", "z1"], ["z0", "z1", "z2", "mass"]])
def test_separators_among_nothing_but_numbers(frame, save, columns, options):
    file = read_codes(save(plain(frame[columns], **options)))
    np.testing.assert_array_equal(file.codes[:, 0], frame["z0"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("remarks", ["checked"] * 90),
        ("Notes", ["blurred", "", "", "seen twice", "", ""] * 15),
        ("said", [f"sentence {i}" for i in range(90)]),
        ("step", range(0, 270, 3)),
        ("img_filename", [f"birds/{i}.jpg" for i in range(90)]),
        ("background", [f"/o/ocean/{i % 7}.jpg" for i in range(90)]),
    ],
)
def test_what_cannot_be_a_factor_is_left_out_with_a_note(frame, save, name, cells):
    file = read_codes(save(frame.assign(**{name: cells})))
    assert_holds(file, frame)
    assert any(repr(name) in note for note in file.notes)


def test_a_named_factor_is_never_left_out_silently(frame, save):
    with pytest.raises(CorrdisError, match="column 'size' is constant"):
        read_codes(save(frame.assign(size=7)), factors=["size", "mass"])


@pytest.mark.parametrize("cell", ["", "NA"])
def test_one_label_may_be_missing(frame, save, cell):
    missing = np.isnan(read_codes(save(with_cell(frame, "size", cell))).labels.values)
    assert np.argwhere(missing).tolist() == [[5, 1]]


def test_a_wide_table(save):
    codes = np.random.default_rng(0).normal(size=(2, 7000))
    path = save(pd.DataFrame(codes).add_prefix("z"))
    np.testing.assert_array_equal(read_codes(path, partial=True).codes, codes)


def test_notes_say_what_was_decided(frame, save):
    file = read_codes(save(frame.assign(id=[f"{i:03}" for i in frame.index]).to_csv()))
    assert file.ids[:2] == ("000", "001")
    notes = " ".join(file.notes)
    assert "'id' was taken as an index or id" in notes
    assert "'mass' was taken as continuous" in notes
    assert "'shape' is text" in notes


def test_a_repeating_column_that_ends_in_id_is_a_factor(frame, save):
    assert "class_id" in read_codes(save(frame.assign(class_id=frame.index % 4))).labels.names


def test_flags_choose_columns_by_name_and_pattern(frame, save):
    path = save(frame.rename(columns={f"z{i}": f"mu_{i}" for i in range(3)}))
    with pytest.raises(CorrdisError, match=r"--codes 'mu_\*'"):
        read_codes(path)
    file = read_codes(path, codes=["MU_*"], factors=["Mass", "shape"])
    assert file.code_names == ("mu_0", "mu_1", "mu_2")
    assert file.labels.names == ("mass", "shape")


def test_other_latents_taken_as_factors_are_noted(frame, save):
    file = read_codes(save(frame.assign(logvar_0=frame.z0, logvar_1=frame.z1)))
    assert any("logvar_* were taken as factors" in note for note in file.notes)


@pytest.mark.parametrize(
    ("name", "marks"),
    [("is_test", [True, False]), ("Is Test", [1, 0]), ("split", ["test", "train"])],
)
def test_the_split_is_no_factor(frame, save, name, marks):
    file = read_codes(save(frame.assign(**{name: marks * 45})))
    assert file.is_test.tolist() == [True, False] * 45
    assert_holds(file, frame)


def with_cell(frame, name, cell):
    frame = frame.astype({name: object})
    frame.loc[5, name] = cell
    return frame


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: with_cell(f, "z1", "NaN"), "line 7: column 'z1' holds 'NaN'"),
        (lambda f: with_cell(f, "z1", "1_0"), "line 7: column 'z1' holds '1_0'"),
        (lambda f: with_cell(f, "z1", ""), "line 7: column 'z1' is empty"),
        (lambda f: "Title\n\n" + plain(with_cell(f, "z1", "")), "line 9: column 'z1' is empty"),
        (lambda f: with_cell(f, "size", "big"), "line 7: column 'size' holds 'big'.*--discrete"),
        (lambda f: with_cell(f, "mass", "inf"), "line 7: column 'mass' holds 'inf'"),
        (lambda f: plain(f) + "1,2,3\n", "line 92: .* has 3 cells but line 1 has 6"),
        (lambda f: plain(f) + "1,2,3,a,2,6,7\n", "line 92: .* has 7 cells but line 1 has 6"),
        (lambda f: plain(f).replace("z1,", ""), "line 2: .* has 6 cells but line 1 has 5"),
        (lambda f: f.T.to_csv(), "looks transposed"),
        (lambda f: f[:5], r"too few rows \(5\)"),
        (lambda f: f[:0], "no rows under its header"),
        (lambda f: "\n", "is empty"),
        (lambda f: plain(f, header=False), "line 1: .* no header"),
        (lambda f: f.rename(columns={"z1": "z0"}), "'z0' appears twice"),
        (lambda f: f.rename(columns={"mass": "size"}), "'size' appears twice"),
        (lambda f: f.assign(is_test=False), "'is_test' leaves no test rows"),
        (lambda f: f.assign(is_test="maybe"), "line 2: column 'is_test' holds 'maybe'"),
        (lambda f: "z0\ta\n" + "1,234\t1\n2,345\t2\n" * 20, "'1,234'.*decimals or thousands"),
    ],
)
def test_bad_tables_are_named(frame, save, change, message):
    with pytest.raises(CorrdisError, match=message) as error:
        read_codes(save(change(frame)))
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"codes": ["w"]}, "--codes names 'w'.*choose from 'z0'"),
        ({"factors": ["colour"]}, "--factors names 'colour'"),
        ({"codes": ["z*"], "factors": ["z0"]}, "both name 'z0'"),
        ({"continuous": ["shape"]}, "line 2: column 'shape' holds .* where numbers belong"),
        ({"continuous": ["size"], "discrete": ["SIZE"]}, "both continuous and discrete"),
    ],
)
def test_bad_flags_are_named(frame, save, flags, message):
    with pytest.raises(CorrdisError, match=message):
        read_codes(save(frame), **flags)


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_BYTES", "save it as .npz"), ("MAX_ROWS", "more than 5 rows"), ("MAX_COLUMNS", "6 col")],
)
def test_limits(frame, save, monkeypatch, limit, message):
    monkeypatch.setattr(delimited, limit, 5)
    with pytest.raises(CorrdisError, match=message):
        read_codes(save(frame))


def test_files_that_are_no_tables(tmp_path):
    with pytest.raises(CorrdisError, match=r"cannot read .*nowhere"):
        read_codes(tmp_path / "nowhere.csv")
    (tmp_path / "codes.pt").write_bytes(bytes(range(256)) * 9)
    with pytest.raises(CorrdisError, match="not a text table"):
        read_codes(tmp_path / "codes.pt")


def test_partly_labelled_table(frame, save):
    sparse = frame.astype({"size": float})
    sparse.loc[12:, ["shape", "size", "mass"]] = None
    labels = read_codes(save("Run 3\n" + sparse.to_csv()), partial=True).labels
    assert np.isnan(labels.values[12:]).all()
    np.testing.assert_array_equal(labels.values[:12], read_codes(save(frame)).labels.values[:12])
    assert labels.continuous == (False, False, True)


def test_new_codes_need_no_labels_and_few_rows(frame, save):
    file = read_codes(save(frame[["z0", "z1"]][:2]), partial=True)
    assert file.codes.shape == (2, 2)
    assert file.labels.values.shape == (2, 0)
