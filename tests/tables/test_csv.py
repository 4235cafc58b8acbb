"""A table reads the same however it was saved, or gets a message that names the cause."""

import csv

import numpy as np
import pandas as pd
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.io.tables import read_codes, read_table, read_weights, texts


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
    np.testing.assert_allclose(file.codes, frame[["z0", "z1", "z2"]], rtol=1e-12)
    labels = file.labels
    assert [name.lower() for name in labels.names] == ["shape", "size", "mass"]
    assert labels.classes == (("café, oval", "heart", "square"), ("2", "10", "1500"), None)
    assert labels.ordered == (False, True, True)
    for i, name in enumerate(["shape", "size"]):
        np.testing.assert_array_equal(labels.values[:, i], pd.Categorical(frame[name]).codes)
    np.testing.assert_allclose(labels.values[:, 2], frame["mass"], rtol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_one(frame, save, form):
    assert_holds(read_codes(save(FORMS[form](frame))), frame)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(frame, save, encoding):
    path = save(frame, encoding)
    assert_holds(read_codes(path, encoding=encoding), frame)
    for wrong in None, "klingon":
        with pytest.raises(CorrdisError, match="--encoding"):
            read_codes(path, encoding=wrong)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a;b\n0,5;2\n1,5;3\n", {"a": ["0.5", "1.5"], "b": ["2", "3"]}),
        ("a|b\n−3|5%\n4|12.5%\n", {"a": ["-3", "4"], "b": ["5", "12.5"]}),
        ("a,b\n007,x;y\n010,y;z\n", {"a": ["007", "010"], "b": ["x;y", "y;z"]}),
        ('a,b\n1,"x\ny"\n\n2,z\n', {"a": ["1", "2"], "b": ["x\ny", "z"]}),
        ("0.5\t2.5\n1.5\t3.5\n", {"column 1": ["0.5", "1.5"], "column 2": ["2.5", "3.5"]}),
        ("400,402\n0.5,1.5\n", {"400": ["0.5"], "402": ["1.5"]}),
        (
            "2\nBald Young \n1.jpg -1  1\n2.jpg  1 -1\n",
            {"Unnamed: 0": ["1.jpg", "2.jpg"], "Bald": ["-1", "1"], "Young": ["1", "-1"]},
        ),
    ],
)
def test_small_tables(save, text, columns):
    assert {name: texts(cells) for name, cells in read_table(save(text)).items()} == columns


def test_a_label_is_never_dropped_as_a_repeated_header(save):
    assert len(read_table(save("1\n0\n1\n0\n"))) == 4
    with pytest.raises(CorrdisError, match="line 3"):
        read_table(save("a,b\nb,a\na,b\n"))


def with_cell(frame, name, cell):
    frame = frame.astype({name: object})
    frame.loc[5, name] = cell
    return frame


@pytest.mark.parametrize("cell", ["", "NA"])
@pytest.mark.parametrize("factor", [0, 1, 2])
def test_one_label_may_be_missing(frame, save, cell, factor):
    text = plain(with_cell(frame, frame.columns[3 + factor], cell), sep=";").replace(".", ",")
    assert np.argwhere(np.isnan(read_codes(save(text)).labels.values)).tolist() == [[5, factor]]


def test_partly_labelled_table(frame, save):
    sparse = frame.astype({"size": float})
    sparse.loc[12:, ["shape", "size", "mass"]] = None
    labels = read_codes(save("Run 3\n" + sparse.to_csv())).labels
    assert np.isnan(labels.values[12:]).all()
    np.testing.assert_array_equal(labels.values[:12], read_codes(save(frame)).labels.values[:12])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda f: with_cell(f, "z1", "NaN"), "line 7.*'z1'.*'NaN'"),
        (lambda f: with_cell(f, "z1", "1_0"), "line 7.*'z1'.*'1_0'"),
        (lambda f: "Title\n\n" + plain(with_cell(f, "z1", "")), "line 9.*'z1'"),
        (lambda f: with_cell(f, "size", "big"), "line 7.*'size'.*'big'.*--discrete"),
        (lambda f: with_cell(f, "mass", "inf"), "line 7.*'mass'.*'inf'"),
        (lambda f: plain(f) + "1,2,3\n", "line 92"),
        (lambda f: plain(f) + "1,2,3,a,2,6,7\n", "line 92"),
        (lambda f: plain(f).replace("z1,", ""), "line 2"),
        (lambda f: f.T.to_csv(), "--codes"),
        (lambda f: plain(f, header=False), "header"),
        (lambda f: f[:5], "20"),
        (lambda f: f[:0], "no rows"),
        (lambda f: "\n", "empty"),
        (lambda f: f.rename(columns={"z1": "z0"}), "'z0'"),
        (lambda f: f.rename(columns={"mass": "z0"}), "'z0'"),
        (lambda f: f.assign(is_test=False), "no test rows"),
        (lambda f: "z0\ta\n" + "1,234\t1\n2,345\t2\n" * 20, "line 2.*'1,234'"),
        (lambda f: "a," * 10_000 + "b\n" + "1," * 10_000 + "1\n", "10,001"),
    ],
)
def test_bad_tables_are_named(frame, save, change, named):
    with pytest.raises(CorrdisError, match=named) as error:
        read_codes(save(change(frame)))
    assert "\n" not in str(error.value)


def test_a_huge_file_is_refused_unread(save):
    with (path := save("")).open("wb") as file:
        file.truncate(501 * 10**6)
    with pytest.raises(CorrdisError, match="501 MB"):
        read_codes(path)


@pytest.mark.parametrize(
    "text",
    [
        "0.5,2,3\n4,5,0\n",
        "0.5,2,3,\n4,5,0,\n",
        "0,5;2;3\n4;5;0\n",
        "0,1,2\n0.5,2,3\n4,5,0\n",
        ",0,1,2\n0,0.5,2,3\n1,4,5,0\n",
        "size,left,middle,right\nsmall,0.5,2,3\nlarge,4,5,0\n",
    ],
)
def test_a_joint_table_is_read_without_its_names(save, text):
    assert read_weights(save(text)).tolist() == [[0.5, 2, 3], [4, 5, 0]]


def test_a_gap_in_a_joint_table_is_named(save):
    with pytest.raises(CorrdisError, match="line 1"):
        read_weights(save("0.5,,3\n4,5,0\n"))
