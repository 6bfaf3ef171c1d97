import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from helpers import advice, cohort_of, expression
from staging import InputError
from staging.cli import main

MATRIX = "/series/GSE12nnn/GSE12345/matrix/"
PLATFORM = (
    "^Annotation\n!title = x\n#ID = id\n!platform_table_begin\nID\tGene title\tGene symbol\tGene ID\ng0000\t5' "
    "thing\tAAA///BBB\t1///2\ng0001\tother\tCCC\t3\n!platform_table_end\n"
)
SERIES = f"{MATRIX}GSE12345_series_matrix.txt.gz"
SUPPLEMENT = "/series/GSE12nnn/GSE12345/suppl/"
ANNOTATION = "/platforms/GPLnnn/GPL99/annot/GPL99.annot.gz"
COUNTS = "/download/?type=rnaseq_counts&acc=GSE12345&format=file&file=GSE12345_raw_counts_GRCh38.p13_NCBI.tsv.gz"
CAPTCHA = b"\n<!DOCTYPE html><html><title>Checking your browser - reCAPTCHA</title>"
GSM = [f"GSM{number + 100}" for number in range(18)]
SEQUENCED = {"library_strategy": ["RNA-Seq"] * 18, "organism_ch1": ["Homo sapiens"] * 18}
BY_ACCESSION = {"data": "geo", "data__source": "GSE12345"}


def values_file(columns=GSM, rows=None, times=1):
    table = (times * expression(18, 20)[0]).set_axis(columns).T
    table = table.set_axis(table.index if rows is None else rows).rename_axis("GeneID")
    return gzip.compress(table.iloc[:, ::-1].to_csv(sep="\t").encode())


def assert_values(cohort, times=1):
    assert list(cohort.samples.index) == GSM[1:]
    np.testing.assert_allclose(cohort.features.values, times * expression(18, 20)[0][1:], rtol=1e-6)


def series(with_table=True, key="status: ", files=("values.txt.gz",), **changed):
    table, samples = expression(18, 20)
    ids = [f"GSM{number + 100}" for number in range(18)]
    status = [f"{key}{label}" for label in ["borderline MCI", *samples["label"].replace("CN", "CTL")[1:]]]
    ages = [f"age: {60 + number}" for number in range(18)]
    status[4], ages[4] = ages[4], status[4] if key else ages[4]  # keys differ within a line
    lines = {
        "!Series_supplementary_file": [f"ftp://example.invalid/{name}" for name in files],
        "!Sample_title": list(table.index),
        "!Sample_geo_accession": ids,
        "!Sample_characteristics_ch1": status,
        "!Sample_characteristics_ch2": ages,
        "!Sample_platform_id": ["GPL99"] * 18,
    }
    lines |= {f"!Sample_{name}": cells for name, cells in changed.items()}
    text = "".join(  # a trailing underscore repeats a line's name
        "\t".join([name.rstrip("_"), *(f'"{cell}"' for cell in cells)]) + "\n" for name, cells in lines.items()
    )
    values = table.set_axis(ids).T.rename_axis("ID_REF").iloc[: 20 * with_table]
    return gzip.compress(
        f"{text}!series_matrix_table_begin\n{values.to_csv(sep=chr(9), quoting=2)}!series_matrix_table_end\n".encode()
    )


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A local stand-in for GEO. A list of answers is served in turn; `cut` breaks off mid-file."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = files.get(self.path, 404)
            answer = answer.pop(0) if isinstance(answer, list) else answer
            self.send_response(answer if isinstance(answer, int) else 200)
            body = answer if isinstance(answer, bytes) else b""
            self.send_header("Content-Length", str(500 if answer == "cut" else len(body)))
            self.end_headers()
            self.wfile.write(b"half" if answer == "cut" else body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("STAGING_GEO_URL", f"http://127.0.0.1:{httpd.server_port}")
        monkeypatch.setenv("STAGING_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("staging.data.sources.geo_download.RETRY_WAITS", (0, 0))
        yield files
        httpd.shutdown()


def test_a_download_is_retried_then_cached_for_offline_use(server):
    server[f"{MATRIX}GSE12345_series_matrix.txt.gz"] = [503, "cut", series()]
    server["/platforms/GPLnnn/GPL99/annot/GPL99.annot.gz"] = gzip.compress(PLATFORM.encode())
    assert main(["fetch", "GSE12345"]) == 0
    server.clear()
    cohort = cohort_of(data="geo", data__source="gse12345")
    assert np.bincount(cohort.y).tolist() == [5, 6, 6]
    assert cohort.excluded == {"GSM100": "ambiguous status 'borderline MCI'"}
    assert cohort.samples.loc["GSM104", ["label", "age"]].tolist() == ["MCI", 64]
    assert cohort.features.table["symbol"].tolist()[:3] == ["AAA || BBB", "CCC", ""]


def test_a_failed_download_leaves_no_file(server, tmp_path):
    server[f"{MATRIX}GSE12345_series_matrix.txt.gz"] = "cut"
    with pytest.raises(InputError, match="Cannot download"):
        cohort_of(data="geo", data__source="GSE12345")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_several_platforms_need_a_choice_and_a_platform_table_stands_in_for_its_annotation(server):
    server[MATRIX] = b"<html>GSE12345-GPL99_series_matrix.txt.gz GSE12345-GPL7_series_matrix.txt.gz"
    server[f"{MATRIX}GSE12345-GPL99_series_matrix.txt.gz"] = series()
    server["/platforms/GPLnnn/GPL99/annot/GPL99.annot.gz"] = 403
    server["/query/acc.cgi?targ=self&acc=GPL99&form=text&view=data"] = PLATFORM.replace(
        "Gene symbol", "Symbol"
    ).encode()
    with pytest.raises(InputError, match="several platforms: GPL7, GPL99"):
        cohort_of(data="geo", data__source="GSE12345")
    assert (
        cohort_of(data="geo", data__source="GSE12345", data__platform="GPL99").features.table["symbol"].iloc[1] == "CCC"
    )


def test_a_series_with_no_table_says_how_to_load_its_values(tmp_path):
    (path := tmp_path / "GSE1_series_matrix.txt.gz").write_bytes(series(with_table=False))
    with pytest.raises(InputError, match=r"(?s)supplementary files.*values\.txt\.gz.*data\.path"):
        cohort_of(data="geo", data__source=path)
    expression(18, 20)[0].T.to_csv(values := tmp_path / "values.txt", sep="\t")
    assert cohort_of(data="geo", data__source=path, data__path=values).features.values.shape == (17, 20)


CHIPS = [f"US81403231_2528004161{number // 4:02d}_S01_GE1_107_Sep09_1_{number % 4 + 1}" for number in range(18)]
BARCODES = [f"58726170{number // 6}_{'ABCDEF'[number % 6]}" for number in range(18)]


@pytest.mark.parametrize(
    ("columns", "lines"),
    [
        ([f"{chip}.txt" for chip in CHIPS], {"description": ["Human blood"] * 18, "description_": CHIPS}),
        (BARCODES, {"title": [f"Whole blood, Control, {barcode} [ad_mci]" for barcode in BARCODES]}),
        ([f"X{barcode}" for barcode in BARCODES], {"title": [f"Blood, {barcode} [x]" for barcode in BARCODES]}),
        ([f"{name}_chip.CEL.gz" for name in GSM], {}),
    ],
)
def test_a_series_runs_from_its_normalised_supplement(columns, lines, server):
    server[SERIES] = series(False, files=["GSE12345_normalized.txt.gz", "GSE12345_non-normalized.txt.gz"], **lines)
    rows = [f"A_23_P{number:02d},A_24_P{number}|{10000 + number}" for number in range(20)]
    server[f"{SUPPLEMENT}GSE12345_normalized.txt.gz"] = values_file(columns, rows)
    server[ANNOTATION] = b"ID\tGENE\tGENE_SYMBOL\nA_23_P00\t10000\tAKT3\nA_24_P0\t10000\tAKT3\nA_24_P1\t10001\tMED6\n"
    assert main(["fetch", "GSE12345"]) == 0
    server.clear()
    assert_values(cohort := cohort_of(**BY_ACCESSION))
    assert cohort.features.table[["symbol", "entrez"]][:2].to_numpy().tolist() == [["AKT3", "10000"], ["MED6", "10001"]]


def test_fetch_takes_the_chosen_file_for_a_node_with_no_network(server):
    server[SERIES] = series(False, files=["GSE12345_a.csv.gz", "GSE12345_b.csv.gz"])
    server[f"{SUPPLEMENT}GSE12345_b.csv.gz"] = values_file()
    server[ANNOTATION] = b"ID\tGENE_SYMBOL\nunused\tAKT3\n"
    assert main(["fetch", "GSE12345", "data.file=GSE12345_b.csv.gz"]) == 0
    server.clear()
    assert_values(cohort_of(**BY_ACCESSION, data__file="GSE12345_b.csv.gz"))


def test_an_unclear_choice_lists_the_files(server):
    server[SERIES] = series(False, files=["GSE12345_a.csv.gz", "GSE12345_b.csv.gz", "GSE12345_RAW.tar"])
    server[f"{SUPPLEMENT}GSE12345_a.csv.gz"] = values_file()
    chosen = advice(
        r"(?s)GSE12345_RAW.tar.*_a.csv.gz.*_b.csv.gz.*data.file=GSE12345_a.csv.gz", cohort_of, **BY_ACCESSION
    )
    assert "data.file" in chosen
    assert_values(cohort_of(**BY_ACCESSION, data__file="GSE12345_a.csv.gz"))
    with pytest.raises(InputError, match=r"has no file '\.\./other'"):
        cohort_of(**BY_ACCESSION, data__file="../other")


def test_human_rna_seq_runs_from_ncbis_counts(server):
    server[SERIES] = series(False, files=["GSE12345_RAW.tar"], **SEQUENCED)
    server[COUNTS] = values_file(rows=range(100, 120))
    server["/download/?format=file&type=rnaseq_counts&file=Human.GRCh38.p13.annot.tsv.gz"] = gzip.compress(
        b"GeneID\tSymbol\tDescription\n100\tADA\tadenosine deaminase\n101\tADAM8\ta domain\n"
    )
    assert_values(cohort := cohort_of(**BY_ACCESSION))
    assert cohort.features.table.loc["100", ["symbol", "entrez"]].tolist() == ["ADA", "100"]
    assert "Values are from GSE12345_raw_counts" in cohort.origin.notes[0]


def test_the_submitters_counts_stand_in_only_where_ncbi_has_none(server):
    server[SERIES] = series(False, files=["GSE12345_tpm.tsv.gz", "GSE12345_counts.tsv.gz"], **SEQUENCED)
    server |= {f"{SUPPLEMENT}GSE12345_counts.tsv.gz": values_file(times=2), COUNTS: 503}
    with pytest.raises(InputError, match=r"(?s)Cannot download.*data\.file"):
        cohort_of(**BY_ACCESSION)
    del server[COUNTS]
    assert_values(cohort_of(**BY_ACCESSION), times=2)
    server[COUNTS] = values_file()
    assert_values(cohort_of(**BY_ACCESSION), times=2)
    assert_values(cohort_of(**BY_ACCESSION, data__file=COUNTS.rpartition("=")[2]))


@pytest.mark.parametrize(("answer", "message"), [(403, "refused.*403.*try again"), (CAPTCHA, "CAPTCHA.*in a browser")])
def test_a_refusal_is_retried_and_then_named(answer, message, server, tmp_path):
    server[SERIES] = server[MATRIX] = answer
    with pytest.raises(InputError, match=message):
        cohort_of(**BY_ACCESSION)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    server[SERIES] = [answer, answer, series()]
    assert_values(cohort_of(**BY_ACCESSION))


def test_a_platform_that_the_series_lacks_is_an_error(server):
    server[SERIES] = series()
    with pytest.raises(InputError, match="is on GPL99, not on GPL570"):
        cohort_of(**BY_ACCESSION, data__platform="GPL570")
    assert_values(cohort_of(**BY_ACCESSION, data__platform="gpl99"))


@pytest.mark.parametrize(
    ("header", "rows", "control"),
    [
        (
            "gene_assignment\tcategory",
            [
                "NM_1 // APP // a protein // 21q21 // 351 /// ENST1 // APP // --- // --- // ---\tmain",
                "---\tcontrol->affx",
            ],
            True,
        ),
        ("Gene Symbol\tEntrez Gene", ["APP\t351", "---\t---"], False),
        ("CONTROL_TYPE\tLOCUSLINK_ID\tGENE_SYMBOL", ["FALSE\t351\tAPP", "pos\t\t"], True),
        ("GENE\tGENE_SYMBOL\tGENE_NAME", ["351\tAPP\ta protein", "\t\t"], False),
    ],
)
def test_the_columns_of_platforms(header, rows, control, tmp_path):
    (path := tmp_path / "GPL1.txt").write_text(f"^PLATFORM = GPL1\nID\t{header}\ng0000\t{rows[0]}\ng0001\t{rows[1]}\n")
    table = cohort_of(*expression(18, 20), data__annotation=path).features.table[["symbol", "entrez", "control"]]
    assert table[:3].to_numpy().tolist() == [["APP", "351", False], ["", "", control], ["", "", False]]


@pytest.mark.parametrize("cell", ["{}, {}", "{1}; {0}; 80 years", "disease state: {}, {}", "group: {}; Sex: {}"])
def test_a_label_that_shares_its_cell_with_the_sex(cell, tmp_path):
    stages, sexes = ["Control", "Alzheimer's disease"] * 9, ["Female"] * 8 + ["Male"] * 10
    (path := tmp_path / "series.txt.gz").write_bytes(
        series(characteristics_ch1=list(map(cell.format, stages, sexes, strict=True)), characteristics_ch2=[])
    )
    samples = cohort_of(data="geo", data__source=path).samples
    assert samples["label"].tolist() == ["CN", "AD"] * 9
    assert samples["sex"].tolist() == [sex.lower() for sex in sexes]


def test_characteristics_with_no_key(tmp_path):
    (path := tmp_path / "series.txt.gz").write_bytes(series(key=""))
    assert cohort_of(data="geo", data__source=path).classes == ["CN", "MCI", "AD"]


def test_a_series_cut_short_is_refused(tmp_path):
    (path := tmp_path / "series.txt").write_bytes(gzip.decompress(series()).rpartition(b'"g0015"')[0])
    with pytest.raises(InputError, match="cut short"):
        cohort_of(data="geo", data__source=path)


def test_real_series(public_data):
    path = public_data / "geo" / "GSE285754_series_matrix.txt.gz"
    with pytest.raises(InputError, match=r"(?s)not evident.*ev treatment: No, Yes"):
        cohort_of(data="geo", data__source=path)
    assert cohort_of(data="geo", data__source=path, data__label="ev treatment").features.values.shape == (18, 757)
    for name in ("GSE157103_series_matrix.txt", "GSE85426_series_matrix.txt.gz", "gse201926_series_matrix.txt.gz"):
        with pytest.raises(InputError, match="supplementary files"):
            cohort_of(data="geo", data__source=path.with_name(name))


def test_real_annotation_and_addneuromed_labels(public_data):
    sheet = pd.read_csv(public_data / "geo" / "addneuromed_samples.csv")
    table = expression(len(sheet), 12)[0].set_axis(sheet["sample_geo_accession"].rename("sample_id"))
    table = table.rename(columns={"g0000": "200000_s_at"})
    cohort = cohort_of(
        table,
        data__samples=public_data / "geo" / "addneuromed_samples.csv",
        data__annotation=public_data / "geo" / "GPL97.annot.gz",
    )
    assert (np.bincount(cohort.y).tolist(), len(cohort.excluded)) == ([238, 189, 284], 6)
    assert cohort.features.table.loc["200000_s_at", ["symbol", "entrez"]].tolist() == ["PRPF8", "10594"]
