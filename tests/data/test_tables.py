import gzip
import io
import zipfile

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import cohort_of, expression, markers
from staging import InputError
from staging.core import storage
from staging.core.storage import read_csv, write_csv, write_lines
from staging.data.cohort.symbols import annotate
from staging.data.files.cells import dates
from staging.data.files.file import File
from staging.data.files.matrix import read_matrix
from staging.data.files.text import text_lines

TEXT_FORMS = {
    "tabs": lambda table: table.to_csv(sep="\t", index=False).encode(),
    "semicolons and decimal commas": lambda table: table.to_csv(sep=";", decimal=",", index=False).encode(),
    "byte-order mark": lambda table: table.to_csv(index=False).encode("utf-8-sig"),
    "Windows": lambda table: table.to_csv(index=False, lineterminator="\r\n").encode("cp1252"),
    "UTF-16": lambda table: table.to_csv(sep="\t", index=False).encode("utf-16"),
    "old Mac line ends": lambda table: table.to_csv(index=False, lineterminator="\r").encode(),
    "title": lambda table: ("Export of 3 May, by Zoë\n\n" + table.to_csv(index=False)).encode(),
    "blank rows": lambda table: table.to_csv(index=False).replace("\n", "\n,,\n\n", 4).encode(),
    "stray spaces": lambda table: table.to_csv(sep="|", index=False).replace("|", " ; ").encode(),
    "NA": lambda table: table.to_csv(index=False, na_rep="#N/A").encode(),
    "all quoted": lambda table: table.to_csv(index=False, quoting=1).encode(),
    "R row names": lambda table: table.set_index(table.columns[0]).to_csv(index_label=False).encode(),
    "R row numbers": lambda table: table.to_csv().encode(),
    "gzip": lambda table: gzip.compress(table.to_csv(index=False).encode()),
    "row of totals": lambda table: (
        pd.concat([table, table.sum(numeric_only=True).to_frame().T.assign(**{table.columns[0]: "Total"})])
        .to_csv(index=False)
        .encode()
    ),
    "CR line ends and one last LF": lambda table: table.to_csv(index=False, lineterminator="\r").encode() + b"\n",
}


def assert_same(found, expected):
    assert list(found.samples.index) == list(expected.samples.index)
    assert list(found.features.names) == list(expected.features.names)
    assert found.features.levels == expected.features.levels
    np.testing.assert_array_equal(found.features.values, expected.features.values)
    np.testing.assert_array_equal(found.y, expected.y)


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_a_clinical_table_reads_the_same_in_any_form(form, tmp_path):
    table = markers(40)
    (path := tmp_path / "table.csv").write_bytes(TEXT_FORMS[form](table))
    assert_same(cohort_of(modality="clinical", data="table", data__path=path), cohort_of(table, modality="clinical"))


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("form", TEXT_FORMS)
def test_a_matrix_reads_the_same_in_any_form_and_either_way_round(form, across, tmp_path):
    table, samples = expression(18, 300)
    table.iloc[2, 3] = np.nan
    saved = table.T.rename_axis("probe") if across else table
    (path := tmp_path / "X.csv").write_bytes(TEXT_FORMS[form](saved.reset_index()))
    assert_same(cohort_of(None, samples, data="table", data__path=path), cohort_of(table, samples))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "h5ad", "zip"])
def test_other_formats(suffix, tmp_path):
    table, samples = expression(18, 30)
    path, joined = tmp_path / f"my données, v2.{suffix}", table.join(samples)
    if suffix == "h5ad":
        anndata.AnnData(table.to_numpy(), samples, pd.DataFrame(index=table.columns)).write_h5ad(path)
    else:
        {"xlsx": joined.to_excel, "parquet": joined.to_parquet, "zip": joined.to_csv}[suffix](path)
    assert_same(cohort_of(data="table", data__path=path), cohort_of(table, samples))


@pytest.mark.parametrize("form", ["file", "across", "status first", "frame", "anndata"])
def test_more_samples_than_genes_with_stages_under_any_name(form, tmp_path):
    table, samples = expression(60, 20)
    both = table.join(samples := samples.rename(columns={"label": "status"}))
    (both.T if form == "across" else both).to_csv(path := tmp_path / "X.csv")
    if form == "status first":
        both.reset_index().set_index("status").to_csv(path)
    given = {"frame": both, "anndata": anndata.AnnData(table, samples)}.get(form)
    cohort = cohort_of(data__path=path) if given is None else cohort_of(given)
    np.testing.assert_allclose(cohort.features.values, table, atol=1e-5)
    assert cohort.samples["label"].tolist() == samples["status"].tolist()


def test_an_anndatas_samples_are_its_rows_unless_shown_otherwise():
    table, samples = expression(60, 20, classes=("mild", "severe"))
    with pytest.raises(InputError, match="severity: mild, severe"):
        cohort_of(anndata.AnnData(table, samples.rename(columns={"label": "severity"})))


def test_a_label_row_above_samples_in_columns(tmp_path):
    table, samples = expression(18, 30)
    samples.join(table).T.to_csv(path := tmp_path / "X.csv")
    assert_same(cohort_of(data="table", data__path=path), cohort_of(table, samples))


@given(
    rows=st.integers(2, 8),
    columns=st.integers(2, 250),
    separator=st.sampled_from([",", ";", "\t"]),
    digits=st.integers(0, 7),
    seed=st.integers(0, 99),
)
def test_any_matrix_survives_being_saved(rows, columns, separator, digits, seed, tmp_path):
    rng = np.random.default_rng(seed)
    values = (rng.normal(size=(rows, columns)) * 10.0 ** rng.integers(-1, 4)).round(digits)
    values[1:][rng.random((rows - 1, columns)) < 0.1] = np.nan
    table = pd.DataFrame(values, [f"0{row}" for row in range(rows)], [f"g{column}" for column in range(columns)])
    table.to_csv(path := tmp_path / "X.txt", sep=separator, decimal="," if separator == ";" else ".")
    matrix = read_matrix(File(path))
    np.testing.assert_array_equal(matrix.values, values.astype(np.float32))
    assert list(matrix.rows.index) == list(table.index)


@pytest.mark.parametrize("name", ["subject_id", "specimen", "Array ID"])
def test_numeric_ids_under_any_name(name, tmp_path):
    table, samples = (frame.set_axis(pd.Index([f"0{n}" for n in range(18)], name=name)) for frame in expression(18, 30))
    table.to_csv(tmp_path / "X.csv")
    samples.iloc[::-1].to_csv(tmp_path / "samples.csv")
    found = cohort_of(data="table", data__path=tmp_path / "X.csv", data__samples=tmp_path / "samples.csv")
    assert found.samples["label"].to_dict() == samples["label"].to_dict()
    assert len(found.features.names) == 30


@pytest.mark.parametrize("name", ["Symbol", "EntrezGeneID", "transcript_cluster_id"])
def test_features_named_in_a_first_column(name, tmp_path):
    table, samples = expression(18, 30)
    table.T.set_axis(pd.Index(range(700, 730), name=name)).to_csv(tmp_path / "X.csv")
    assert cohort_of(None, samples, data="table", data__path=tmp_path / "X.csv").features.names[0] == "700"


def test_a_sheet_joins_by_id_and_never_by_position(tmp_path):
    table, samples = expression(18, 30)
    table.reset_index().to_csv(tmp_path / "X.csv")
    samples.iloc[:0:-1].reset_index().assign(age=70).to_csv(tmp_path / "samples.csv")
    cohort = cohort_of(data="table", data__path=tmp_path / "X.csv", data__samples=tmp_path / "samples.csv")
    assert cohort.samples["label"].to_dict() == samples["label"].iloc[1:].to_dict()
    assert cohort.excluded == {table.index[0]: "not in the sample sheet"}
    assert "age" not in cohort.features.names


def test_frames_with_a_plain_index():
    table, samples = expression(18, 30)
    cohort = cohort_of(table.reset_index(drop=True), samples["label"].reset_index(drop=True))
    assert cohort.samples.loc["4", "label"] == "MCI"


def test_unnamed_rows_keep_the_order_from_which_earlier_releases_drew_their_splits():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)).round(2), columns=list("abcd"))
    table.loc[::2, "a"], table.loc[3, "b"] = -0.0, np.nan
    cohort = cohort_of(table.assign(label=["CN", "AD"] * 6), modality="clinical")
    assert list(cohort.samples.index) == [f"row{number}" for number in (2, 8, 6, 3, 12, 7, 10, 4, 1, 9, 11, 5)]


def test_a_row_with_no_name_is_matched_by_position():
    table, samples = expression(18, 30)
    assert len(cohort_of(table.set_axis([*table.index[:-1], np.nan]), samples["label"].tolist()).y) == 18


def test_spellings_of_stages_and_unclear_statuses():
    table = markers(40)
    table["label"] = np.resize(
        ["Control", "dementia", "CTL", "AD ", "NL", "Probable Alzheimer's Disease", "CTL to AD", None], 40
    )
    cohort = cohort_of(table, modality="clinical")
    assert cohort.samples["label"].value_counts().to_dict() == {"CN": 15, "AD": 15}
    assert set(cohort.excluded.values()) == {"ambiguous status 'CTL to AD'", "no label"}


def test_other_labels_keep_their_names_and_have_no_order_unless_given():
    table = markers(45, classes=("low", "mid", "high"))
    assert not cohort_of(table, modality="clinical").ordered
    cohort = cohort_of(table, modality="clinical", data__classes=["low", "high"], data__where="age > 60")
    assert (cohort.classes, cohort.ordered) == (["low", "high"], True)
    assert cohort.samples["age"].min() > 60


def test_censored_values_keep_their_limit():
    table = markers(20).astype({"noise": object})
    table.loc[:1, "noise"] = [">1700", "<8"]
    assert cohort_of(table, modality="clinical").features.column("noise")[:2].tolist() == [1700, 8]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(noise=["pending", *t["noise"][1:]]), {}, "'pending' at m0x000 is not one"),
        (lambda t: t.assign(sample_id="same"), {}, "Duplicate sample ids"),
        (lambda t: t, {"data__label": "group"}, "label column 'group' is absent"),
        (lambda t: t.assign(label=["rare", *t["label"][1:]]), {}, "too small: 'rare' has 1"),
        (lambda t: t.assign(code=(t["label"] == "AD") * 3), {}, "'code' is a copy of the label"),
        (lambda t: t.assign(finer=t["label"] + t["sex"]), {}, "'finer' is a copy of the label"),
        (lambda t: t.assign(barcode=t["sample_id"] + "b"), {}, "'barcode' is different for nearly every sample"),
        (lambda t: t.assign(order=np.arange(len(t)) * 7 % 61), {}, "'order' is different for nearly every sample"),
        (lambda t: t, {"modality__markers": ["strnog"]}, "Did you mean 'strong'"),
        (lambda t: t, {"modality__markers": ["label"]}, "tells the outcome"),
        (lambda t: t, {"data__exclude": ["nothing"]}, "data.exclude names 'nothing'"),
        (lambda t: t, {"data__where": "height > 3"}, "not a condition on the columns"),
        (lambda t: t, {"data__covariates": ["label"]}, "names the label"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        cohort_of(change(markers(60)), modality="clinical", **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows of data"),
        (b"id,a,b\nx,1,2\ny,3,4\nw,5,6\nz,7", "has 2 cells"),
        (b"id,a,b\nx,1,2\ny,oops,4\nz,5,6\n", "'oops' in row 'y', column 'a'"),
        (b"id\ta\tb\nx\t1,234\t2,500\ny\t3,100\t4,750\n", "decimals or thousands"),
        (b'id,a,b\nx,1,"2\ny,3,4\n', "never closes"),
        (b"id,a\0,b\nx,1,2\n", "NUL"),
        (gzip.compress(b"id,a,b\n" + b"x,1,2\n" * 999, mtime=0)[:-20], "cut short"),
    ],
)
def test_bad_matrices_are_refused_with_the_cause(content, message, tmp_path):
    (path := tmp_path / "X.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_matrix(File(path))


def test_a_decompression_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "X.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("X.csv", b"0,0,0,0\n" * 10_000_000)
    with pytest.raises(InputError, match="unpacks to over"):
        read_matrix(File.at(path))


@pytest.mark.parametrize(
    "cells",
    [
        ["2012-03-25", "2012-04-02"],
        ["3/25/2012", "4/2/2012"],
        ["25/03/2012", "02/04/2012"],
        ["25.03.2012", "2.4.2012"],
        ["25-Mar-12", "02-Apr-12"],
        ["40993", "41001"],
    ],
)
def test_dates_in_any_spelling(cells):
    assert dates(pd.Series(cells), "file").tolist() == [pd.Timestamp("2012-03-25"), pd.Timestamp("2012-04-02")]


def test_day_and_month_are_never_guessed():
    with pytest.raises(InputError, match="day or the month first"):
        dates(pd.Series(["01/02/2012", "03/04/2012"]), "file")


def test_symbols_are_split_and_repaired():
    probes = pd.DataFrame(
        {
            "Symbol": ["2-Sep", "1-Mar", "1-Mar", "A /// B", "---", "1-Dec"],
            "LocusLink": ["LOC4735", "LOC64757", "", "1 /// 2", None, "1e+05"],
        },
        ["a", "b", "c", "d", "AFFX-e", "f"],
    )
    table = annotate(probes)
    assert table["symbol"].tolist() == ["SEPT2", "MARC1", "MARC1 || MARCH1", "A || B", "", "DEC1"]
    assert table["entrez"].tolist() == ["4735", "64757", "", "1 || 2", "", "100000"]
    assert table.index[table["control"]].tolist() == ["AFFX-e"]


def test_negative_numbers_in_a_ranking_are_not_escaped(tmp_path):
    write_lines(path := tmp_path / "genes.rnk", [["-A", "-1.2e-05"], ["B", "-3.5"]])
    assert path.read_text() == "'-A\t-1.2e-05\nB\t-3.5\n"


@given(st.text("='+-@1a ", min_size=1, max_size=5))
def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path, cell):
    write_csv(path := tmp_path / "out.csv", pd.DataFrame({"sample_id": [cell], "n": [1]}))
    assert read_csv(path)["sample_id"][0] == cell
    written = path.read_text().splitlines()[1].rpartition(",")[0]
    assert written[0] not in "=+-@" or set(written[1:]) <= {"1"}


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("gse150693", {}, (197, 2547)),
        ("gse33000", {}, (467, 200)),
        ("gse97760", {}, (19, 50683)),
        ("tox171", {}, (171, 5748)),
        ("khan", {}, (63, 2308)),
        ("autism", {}, (250, 1000)),
        ("gravier", {}, (168, 2905)),
        ("hatzis", {}, (391, 1689)),
        ("lenz", {}, (351, 3833)),
        ("mdd", {}, (157, 500)),
        ("mtbls92", {}, (253, 138)),
        ("platelets", {}, (81, 18410)),
        ("singh", {}, (102, 12600)),
        ("bladderbatch", {}, (57, 22283)),
        ("all_leukemia", {"data__classes": ["NEG", "BCR/ABL", "ALL1/AF4"], "data__covariates": ["BT"]}, (121, 12625)),
        ("wu_adrc_neuropsych", {"data__label": "group"}, (118, 14)),
        ("csf_craig_schapiro", {}, (333, 130)),
    ],
)
def test_public_sets_load_as_they_are(name, options, shape, public_data):
    folder = public_data / name
    if (folder / "data.csv").exists():
        files = {"modality": "clinical", "data__path": folder / "data.csv"}
    else:
        files = {"data__path": folder / "X.csv.gz", "data__samples": folder / "samples.csv"}
    assert cohort_of(data="table", **files, **options).features.values.shape == shape


@pytest.mark.parametrize(
    ("word", "encoding"),
    [*((word, "utf-8") for word in ("Aβ42", "ε4", "€5", "ÅÄÖ", "µg/L")), ("µg/L", "cp1252"), ("Aβ42", "utf-16")],
)
@pytest.mark.parametrize("rows", [1, 40, 400_000])
def test_one_word_beyond_ascii_is_read_wherever_it_lies(word, encoding, rows, tmp_path):
    (path := tmp_path / "words.csv").write_bytes(("s1,0.778,CN\n" * rows + f"s2,0.5,{word}\n").encode(encoding))
    assert list(text_lines(File(path)))[-1] == f"s2,0.5,{word}\n"


def test_a_table_with_no_genes_left_is_an_error():
    with pytest.raises(InputError, match="no genes left"):
        cohort_of(*expression(), data__exclude=["g*"])


@given(seed=st.integers(0, 999))
def test_a_rounded_table_is_written_as_pandas_would_write_it(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_ROWS_AT_ONCE", 3)
    rng = np.random.default_rng(seed)
    numbers = np.r_[rng.normal(size=5) * 10.0 ** rng.integers(-40, 12, 5), 0, np.nan, -np.inf]
    table = pd.DataFrame({"feature": ["a,b", 'say "x"', "=1+1", "two\nlines", None, "β", "", "x"], "p": numbers})
    table = table.assign(listed=numbers > 0, count=range(8))
    storage.write_csv(tmp_path / "ours.csv", table, digits=5)
    expected = table.replace("=1+1", "'=1+1").to_csv(index=False, float_format="%.5g")
    ours, theirs = (pd.read_csv(source) for source in (tmp_path / "ours.csv", io.StringIO(expected)))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-12, atol=0)
