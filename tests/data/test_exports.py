"""The exports of common tools, on generated values."""

import gzip

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import staging
from helpers import advice, auc, cohort_of, expression, markers
from staging import InputError
from staging.data.sources.sample_names import match_samples

IDS = [f"S{number:02d}" for number in range(1, 13)]
SYMBOLS = [f"{first}{second}K{at}" for at, (first, second) in enumerate(zip("ABCDEFGHIJ" * 3, "XYZ" * 10, strict=True))]
GENES = [f"ENSG009000000{number:02d}" for number in range(30)]
VALUES = pd.DataFrame(np.random.default_rng(0).lognormal(7, 1, (30, 12)).round(2), GENES, IDS)
SHEET = pd.DataFrame({"sample_id": IDS, "diagnosis": ["CN", "AD"] * 6})


def wide(first, name="{}", **annotation):
    return pd.DataFrame({first: GENES, **annotation}).join(VALUES.rename(columns=name.format).reset_index(drop=True))


def interleaved(name, other):
    columns = [pd.Series(GENES, name="PROBE_ID")]
    for sample in IDS:
        columns += [
            VALUES[sample].rename(name.format(sample)),
            (1 / VALUES[sample]).round(4).rename(other.format(sample)),
        ]
    return pd.concat([column.reset_index(drop=True) for column in columns], axis=1)


def feature_counts():
    start = [*map(str, range(1000, 1029)), "2000;2400"]
    return wide("Geneid", "/data/{0}/{0}.sorted.bam", Chr="chr1;chr1", Start=start, Strand="+", Length=range(500, 530))


def max_quant():
    table = wide("Protein IDs", "LFQ intensity {}", **{"Gene names": SYMBOLS, "Peptides": 7})
    table = table.join((3 * VALUES).round(2).add_prefix("Intensity ").reset_index(drop=True))
    decoys = table[:3].assign(**{"Protein IDs": ["REV__Z1", "Z2;CON__Z3", "Z4"]})
    flags = {"Reverse": ["+", "", ""], "Potential contaminant": ["", "+", ""], "Only identified by site": ["", "", "+"]}
    table = pd.concat([table, decoys.assign(**flags)], ignore_index=True)
    return table.assign(id=table.index, **{"Oxidation (M) site IDs": [*map(str, range(32)), "76;77"]})


def olink():
    rows = VALUES.rename_axis("Assay").reset_index().melt("Assay", var_name="SampleID", value_name="NPX")
    plates = np.where(rows["SampleID"] < "S07", "P1", "P2")
    return rows.assign(PlateID=plates, LOD=rows.index % 7 / 4)[["SampleID", "Assay", "PlateID", "LOD", "NPX"]]


EXPORTS = {
    "featureCounts": feature_counts,
    "GenomeStudio": lambda: interleaved("{}.AVG_Signal", "{}.Detection Pval"),
    "Illumina at GEO": lambda: interleaved("{}", "Detection Pval"),
    "MaxQuant": max_quant,
    "Spectronaut": lambda: wide("PG.ProteinGroups", "[1] {}.raw.PG.Quantity", **{"PG.Genes": SYMBOLS}),
    "Olink": olink,
    "BED": lambda: wide("#chr", start=range(100, 130), end=range(200, 230), gene_id=GENES).assign(**{"#chr": "chr1"}),
}
FORMS = {
    "tabs under a comment": lambda table: ("# Program:tool v2\n" + table.to_csv(sep="\t", index=False)).encode(),
    "commas, Windows": lambda table: table.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
    "semicolons, decimal commas": lambda table: table.to_csv(sep=";", decimal=",", index=False).encode("cp1252"),
    "capitals in UTF-16": lambda table: table.rename(columns=str.upper).to_csv(sep="\t", index=False).encode("utf-16"),
    "lower case, CR": lambda table: table.rename(columns=str.lower).to_csv(index=False, lineterminator="\r").encode(),
    "row numbers, gzip": lambda table: gzip.compress(table.to_csv().encode()),
}


@pytest.fixture
def read(tmp_path):
    def cohort(content, sheet=SHEET, name="values.txt", **options):
        content = content if isinstance(content, bytes) else content.to_csv(sep="\t", index=False).encode()
        (tmp_path / name).write_bytes(content)
        sheet.to_csv(tmp_path / "samples.csv", index=False)
        return cohort_of(data="table", data__path=tmp_path / name, data__samples=tmp_path / "samples.csv", **options)

    return cohort


def assert_whole(cohort, values=VALUES, sheet=SHEET):
    assert cohort.samples["label"].to_dict() == sheet.set_index("sample_id")["diagnosis"].to_dict()
    found = pd.DataFrame(cohort.features.values.T, cohort.features.names, cohort.samples.index)
    pd.testing.assert_frame_equal(found, values.astype(np.float32), check_like=True, check_names=False)
    assert not cohort.excluded


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_its_values_in_any_form(export, form, read):
    assert_whole(read(FORMS[form](EXPORTS[export]())))


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_in_memory(export):
    assert_whole(cohort_of(EXPORTS[export](), SHEET))


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize("mangled", [12, 4])
def test_names_that_r_respelt(mangled, across, read):
    ids = [f"{1000 + at}-B" if at < mangled else name for at, name in enumerate(IDS)]
    table = VALUES.set_axis([f"X{name.replace('-', '.')}" if "-" in name else name for name in ids], axis=1)
    cohort = read((table if across else table.T).reset_index(names="id"), sheet := SHEET.assign(sample_id=ids))
    assert_whole(cohort, VALUES.set_axis(ids, axis=1), sheet)
    assert f"{mangled} sample names were matched to the sheet's 'sample_id': 'X1000.B' is '1000-B'" in str(
        cohort.origin.notes
    )


@given(
    numbers=st.lists(st.integers(1, 120), min_size=3, max_size=30, unique=True),
    stem=st.sampled_from(["S{}", "{}-B", "AD_{}", "1-{}", "00{}", "p{}.2"]),
    added=st.sampled_from(["{}", "/a b/{}.bam", "C:\\runs\\{}.raw", "LFQ intensity {}", "{}_Aligned.out", "{}.CEL.gz"]),
    on_the_sheet=st.booleans(),
    seed=st.integers(0, 9),
)
def test_a_name_never_goes_to_another_sample(numbers, stem, added, on_the_sheet, seed):
    ids = [stem.format(number) for number in numbers]
    longer = [added.format(name) for name in ids]
    names, cells = (ids, longer) if on_the_sheet else (longer, ids)
    sheet = pd.DataFrame({"sample_id": cells}).sample(frac=1, random_state=seed).assign(order=range(1, len(ids) + 1))
    assert match_samples(["gene", "Length", *names], sheet).ids == dict(zip(names, cells, strict=True))


@pytest.mark.parametrize(
    ("names", "sheet", "expected"),
    [
        (["1005", "1010"], {"id": ["01005", "01010"]}, {"1005": "01005", "1010": "01010"}),
        (["a_S1.bam", "a_S1_B.bam"], {"id": ["S1", "S1_B"]}, {"a_S1.bam": "S1", "a_S1_B.bam": "S1_B"}),
        (
            ["A7.bam", "B2.bam"],
            {"file": ["x/B2.fq.gz", "x/A7.fq.gz"]},
            {"A7.bam": "x/A7.fq.gz", "B2.bam": "x/B2.fq.gz"},
        ),
        (["run_1", "run_2", "run_3"], {"id": ["a", "b", "c"], "": ["1", "2", "3"]}, {}),
        (["S10.bam", "S11.bam", "S12.bam"], {"id": ["S1", "S2", "S3"]}, {}),
        (["S1", "S2_failed", "S3_old"], {"id": ["S1", "S2", "S3"]}, {"S1": "S1"}),
        (["a+", "a-"], {"id": ["A+", "A-"]}, {}),
    ],
)
def test_what_matches_and_what_does_not(names, sheet, expected):
    assert match_samples(names, pd.DataFrame(sheet)).ids == expected


@pytest.mark.parametrize(
    ("names", "sheet", "message"),
    [
        (["S1_L001", "S1_L002", "S2_L001", "S2_L002"], {"id": ["S1", "S2"]}, "Several samples.*S1_L001, S1_L002"),
        (["S1_S2_L001", "S2_S1_L001"], {"id": ["S1", "S2"]}, "could be any of S1, S2"),
        (["[1] A7.raw", "[2] B2.raw"], {"name": ["A7", "B2"], "run_id": ["2", "1"]}, "data.id=name"),
    ],
)
def test_a_match_in_doubt_stops(names, sheet, message):
    with pytest.raises(InputError, match=message):
        match_samples(names, pd.DataFrame(sheet))


def test_two_kinds_of_value_need_a_choice(read):
    table = wide("gene", "{}_count").join((2 * VALUES).add_suffix("_FPKM").reset_index(drop=True))
    assert advice("several kinds of value", read, table) == {"data.values": "count"}
    assert_whole(read(table, data__values="count"))
    assert_whole(read(table, data__values="fpkm"), 2 * VALUES)
    assert_whole(read(max_quant(), data__values="Intensity"), (3 * VALUES).round(2))


def test_a_sheet_may_hold_the_columns_own_names(read):
    sheet = SHEET.assign(sample_id="LFQ intensity " + SHEET["sample_id"])
    assert_whole(read(max_quant(), sheet), VALUES.add_prefix("LFQ intensity "), sheet)


@pytest.mark.parametrize("export", EXPORTS)
def test_only_samples_are_excluded(export, read):
    sheet = pd.concat([SHEET[:-1], pd.DataFrame({"sample_id": ["S99"], "diagnosis": "AD"})])
    excluded = read(EXPORTS[export](), sheet).excluded
    assert excluded.pop("S99") == "in the sample sheet, but has no values"
    assert [("S12" in name, why) for name, why in excluded.items()] == [(True, "not in the sample sheet")]


def test_words_stop_the_run_only_in_a_listed_column(read):
    table = wide("gene").assign(S12="failed")
    assert len(read(table, SHEET[:-1]).y) == 11
    with pytest.raises(InputError, match="'failed' in row 'ENSG00900000000', column 'S12'"):
        read(table)


@pytest.mark.parametrize("table", [wide("gene"), feature_counts().rename(columns=lambda name: name[6:9] or name)])
def test_ids_that_do_not_match_are_shown_from_both_sides(table, read):
    with pytest.raises(
        InputError, match=r"(?s)columns: .*S01, S02.*'sample_id': SS01.*Closest: 'S01' in the table, 'SS01'"
    ):
        read(table, SHEET.assign(sample_id="S" + SHEET["sample_id"]))


@pytest.mark.parametrize("export", ["featureCounts", "Illumina at GEO"])
def test_features_named_in_the_last_column(export, read):
    assert_whole(read(EXPORTS[export]().iloc[:, ::-1]))


def test_points_that_group_thousands_are_not_read_as_decimals(read):
    with pytest.raises(InputError, match="seems to group thousands"):
        read(VALUES.map(lambda value: f"{value:,.0f}".replace(",", ".")).reset_index())
    logged = np.log2(VALUES).round(3)
    assert_whole(read(logged.to_csv(float_format="%.3f").encode()), logged)


def test_repeated_symbols_stay_apart(read):
    names = ["Y_RNA", "Y_RNA", "1-Mar", "1-Mar", *SYMBOLS[4:]]
    cohort = read(wide("gene").assign(gene=names))
    assert_whole(cohort, VALUES.set_axis(["Y_RNA#1", "Y_RNA#2", "1-Mar#1", "1-Mar#2", *names[4:]]))
    assert cohort.features.table.loc["Y_RNA#2", "symbol"] == "Y_RNA"
    assert "Repeated feature names" in str(cohort.origin.notes)
    entrez = [900, 901, 64757, 55016, *range(26)]
    table = read(wide("Hugo_Symbol", Entrez_Gene_Id=entrez).assign(Hugo_Symbol=names)).features.table
    assert table.loc[["1-Mar|64757", "1-Mar|55016"], "symbol"].tolist() == ["MARC1", "MARCH1"]


def test_symbols_of_proteins_and_of_gct(read):
    gct = b"#1.2\n30\t12\n" + wide("Name", Description=SYMBOLS).to_csv(sep="\t", index=False).encode()
    for content in (gct, max_quant(), EXPORTS["Spectronaut"]()):
        assert read(content).features.table["symbol"].tolist() == SYMBOLS
    prose = [f"{symbol} binding protein" for symbol in SYMBOLS]
    assert not read(wide("Name", Description=prose)).features.table["symbol"].any()


def test_the_words_of_spectronaut_and_spss_are_missing_values(read, tmp_path):
    values = VALUES.mask(np.eye(30, 12, dtype=bool))
    values.iloc[:20, 0] = np.nan
    assert_whole(read(values.to_csv(sep="\t", na_rep="Filtered").encode()), values)
    (table := markers(40)).to_csv(path := tmp_path / "spss.csv", index=False, na_rep="#NULL!")
    found = cohort_of(modality="clinical", data="table", data__path=path).features.column("weak")
    assert found.isna().sum() == table["weak"].isna().sum() > 0


def test_a_long_table_keeps_its_plates_and_may_lack_rows(read):
    controls = olink()[:2].assign(SampleID="CONTROL", Assay=GENES[0])
    cohort = read(pd.concat([olink()[1:].sample(frac=1, random_state=0), controls]))
    assert cohort.samples["batch"].tolist() == ["P1"] * 6 + ["P2"] * 6
    assert np.argwhere(np.isnan(cohort.features.values)).tolist() == [[0, 0]]
    assert cohort.excluded == {"CONTROL": "not in the sample sheet"}
    assert_whole(read(olink(), modality="clinical"))


def test_a_long_table_under_other_names(read):
    table = olink().set_axis(["tube", "what", "PlateID", "low", "level"], axis=1)
    with pytest.raises(InputError, match=r"data\.feature"):
        read(table)
    assert advice("values is not evident", read, table, data__feature="what") == {"data.values": "level"}
    assert_whole(read(table, data__feature="what", data__values="level", data__id="tube"))


def test_a_long_table_with_two_values_for_one_cell_stops(read):
    with pytest.raises(InputError, match="'S01' has several values of 'ENSG00900000000'"):
        read(pd.concat([olink(), olink()[:1].assign(NPX=1.5)]))


def test_visits_are_not_a_long_table():
    table = markers(60).assign(sample_id=np.repeat([f"p{at}" for at in range(20)], 3), assay=["a", "b", "c"] * 20)
    with pytest.raises(InputError, match=r"data\.subject"):
        cohort_of(table, modality="clinical")
    cohort = cohort_of(table.rename(columns={"strong": "value"}), modality="clinical", data__subject="sample_id")
    assert len(cohort.y) == 60


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("npx.csv", "NPX data;;\nAssay;A;B\nOlinkID;OID1;OID2\nS01;1.5;2.5\n", "Olink's wide layout.*Export the long"),
        ("study.adat", "^HEADER\n", "SomaScan ADAT.*as CSV"),
        ("study.txt", "^HEADER\n!Version\t1\n^COL_DATA\n!Name\tSeqId\n^ROW_DATA\n!Name\tPlateId\n", "SomaScan ADAT"),
        ("quant.sf", "Name\tLength\tEffectiveLength\tTPM\tNumReads\nt1\t9\t8\t1.5\t3\n", "one sample's.*tximport"),
        ("counts.rds", "", "an R object.*write.csv"),
    ],
)
def test_a_layout_that_is_not_read_is_named(name, content, message, read):
    with pytest.raises(InputError, match=message):
        read(content.encode(), name=name)


def test_the_worksheet_is_found_or_chosen(tmp_path):
    def workbook(**sheets):
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
            for name, table in sheets.items():
                table.to_excel(writer, sheet_name=name, index=False)
        return {"data": "table", "data__path": path, "data__samples": path}

    readme = pd.DataFrame({"Column": ["sample_id", "diagnosis"], "Meaning": ["the tube", "the stage"]})
    source = workbook(README=readme, values=wide("gene"), samples=SHEET.assign(age=70))
    assert_whole(cohort_of(**source))
    with pytest.raises(InputError, match="Did you mean 'values'"):
        cohort_of(**source, data__worksheet="valeus")
    source = workbook(README=readme, raw=wide("gene"), scaled=(2 * VALUES).reset_index(), samples=SHEET)
    assert advice("several worksheets", cohort_of, **source) == {"data.worksheet": "raw"}
    assert_whole(cohort_of(**source, data__worksheet="Scaled", data__samples_worksheet="samples"), 2 * VALUES)
    path = workbook(README=readme, markers=markers(40))["data__path"]
    assert len(cohort_of(modality="clinical", data="table", data__path=path).y) == 40


@pytest.mark.parametrize("stored", ["memory", "file", "backed"])
@pytest.mark.parametrize("packed", [np.asarray, sparse.csr_matrix])
def test_each_matrix_of_an_anndata(packed, stored, tmp_path):
    def cohort(annotated, **options):
        if stored == "memory":
            return cohort_of(annotated, **options)
        annotated.write_h5ad(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.h5ad")
        if stored == "file":
            return cohort_of(data="table", data__path=path, **options)
        return cohort_of(anndata.read_h5ad(path, backed="r"), **options)

    values, obs = VALUES.T.to_numpy(), SHEET.set_index("sample_id")
    var = pd.DataFrame({"feature_name": pd.Categorical(SYMBOLS)}, GENES)
    whole = anndata.AnnData(packed(values), obs, var, layers={"counts": packed(2 * values)})
    whole.raw = anndata.AnnData(packed(4 * values[:, :20]), obs, var[:20])
    assert_whole(found := cohort(whole))
    assert found.features.table["symbol"].tolist() == SYMBOLS
    assert any(note.endswith("another matrix: counts, raw.") for note in found.origin.notes)
    assert_whole(cohort(whole, data__layer="counts"), 2 * VALUES)
    assert_whole(cohort(whole, data__layer="raw"), 4 * VALUES[:20])
    assert_whole(cohort(anndata.AnnData(None, obs, var, layers={"counts": packed(values)})))
    two = anndata.AnnData(None, obs, var, layers={"a": packed(values), "b": packed(values)})
    assert advice("has no X", cohort, two) == {"data.layer": "a"}


def test_ensembl_ids_match_in_any_version(train, tmp_path):
    def counts(seed, version):
        table, samples = expression(40, 120, shift=3, seed=seed, classes=("CN", "AD"))
        names = [f"ENSG00900000{at:03d}{version}" for at in range(120)]
        return np.exp2(table).round().set_axis(names, axis=1), samples

    run = train(*counts(0, ".4"), model="lda", resplits=1, data__scale="counts")
    expected = staging.predict(run, counts(1, ".4")[0])
    for version in (".12", ""):
        table = counts(1, version)[0].T.rename_axis("Geneid")
        table.assign(Start=range(120), Length=900).to_csv(path := tmp_path / "new.tsv", sep="\t")
        pd.testing.assert_frame_equal(staging.predict(run, data="table", data__path=path), expected)
    validated = staging.validate(run, *counts(1, ""), data__scale="counts", out=tmp_path / "validated")
    assert validated.record["external"]["shared_features"] == len(run.table("panel")) and auc(validated) > 0.9
