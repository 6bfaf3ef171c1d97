import gzip
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest

from helpers import cohort_of, expression
from staging import InputError
from staging.cli import main

MATRIX = "/series/GSE12nnn/GSE12345/matrix/"
PLATFORM = (
    "^Annotation\n!title = x\n#ID = id\n!platform_table_begin\nID\tGene title\tGene symbol\tGene ID\ng0000\t5' "
    "thing\tAAA///BBB\t1///2\ng0001\tother\tCCC\t3\n!platform_table_end\n"
)


def series(with_table=True, key="status: "):
    table, samples = expression(18, 20)
    ids = [f"GSM{number + 100}" for number in range(18)]
    status = [f"{key}{label}" for label in ["borderline MCI", *samples["label"].replace("CN", "CTL")[1:]]]
    ages = [f"age: {60 + number}" for number in range(18)]
    status[4], ages[4] = ages[4], status[4] if key else ages[4]  # keys differ within a line
    lines = {
        "!Series_supplementary_file": ["ftp://example.invalid/values.txt.gz"],
        "!Sample_title": list(table.index),
        "!Sample_geo_accession": ids,
        "!Sample_characteristics_ch1": status,
        "!Sample_characteristics_ch2": ages,
        "!Sample_platform_id": ["GPL99"] * 18,
    }
    text = "".join("\t".join([name, *(f'"{cell}"' for cell in cells)]) + "\n" for name, cells in lines.items())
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
    with pytest.raises(InputError, match=r"supplementary files.*values\.txt\.gz.*data\.path"):
        cohort_of(data="geo", data__source=path)
    expression(18, 20)[0].T.to_csv(values := tmp_path / "values.txt", sep="\t")
    assert cohort_of(data="geo", data__source=path, data__path=values).features.values.shape == (17, 20)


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
