"""ADNIMERGE2.tar.gz, whole and broken. Every row here is invented."""

import bz2
import gzip
import io
import lzma
import shutil
import struct
import subprocess
import tarfile

import pandas as pd
import pytest
import rdata

from helpers import adni_records as records
from staging import InputError
from staging.data.sources.adni import archive, rda

DXSUM = pd.DataFrame(
    {
        "COLPROT": pd.Categorical(["ADNI2", "ADNI4"]),
        "RID": [9001.0, 10002.0],
        "VISCODE": ["v03", "4_bl"],
        "EXAMDATE": [15400.0, 19600.0],
        "DIAGNOSIS": ["CN", "Dementia"],
        "DXDDUE": pd.Categorical([None, "Dementia due to Alzheimer's Disease"]),
    }
)
HEADER = b"RDX2\nX\n" + struct.pack(">3i", 2, 0x40000, 0x20300)


@pytest.fixture
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, table in {"DXSUM": DXSUM, "APOERES": DXSUM[["RID"]].assign(GENOTYPE=["3/3", "3/4"])}.items():
        plain = table.astype(dict.fromkeys(table.select_dtypes("str"), object))  # rdata writes no Arrow strings
        rdata.write_rda(folder / f"{name}.rda", {name: plain}, compression=None)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def pack(folder, tables, *entries):
    with tarfile.open(path := folder / "ADNIMERGE2.tar.gz", "w:gz", compresslevel=6) as tar:
        for name, content in tables.items():
            tar.addfile(entry(f"ADNIMERGE2/data/{name}", size=len(content)), io.BytesIO(content))
        for other in entries:
            tar.addfile(other)
    return path


def entry(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def labels(folder):
    return records(folder, modality="clinical", modality__groups=["apoe4"]).sheet["label"].tolist()


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_only_the_tables_in_use_are_parsed(tmp_path, tables, compress):
    unused = dict.fromkeys(("ADSL.rda", "MMSE.rda", "UCSFFSX7.rda", "RMT_APOERES.rda"), b"no table")
    assert labels(pack(tmp_path, {name: compress(data) for name, data in tables.items()} | unused)) == ["CN", "AD"]
    with pytest.raises(InputError, match=r"MMSE.rda in ADNIMERGE2.tar.gz is not a table"):
        records(tmp_path, modality="clinical")
    assert [path.name for path in tmp_path.iterdir()] == ["ADNIMERGE2.tar.gz"]


def test_an_unpacked_archive_is_read_and_a_csv_file_goes_first(tmp_path, tables):
    for name, content in tables.items():
        (tmp_path / name).write_bytes(content)
    assert labels(tmp_path) == ["CN", "AD"]
    pack(tmp_path, tables)
    (tmp_path / "DXSUM.csv").write_text("RID,VISCODE2,EXAMDATE,DIAGNOSIS\n9001,bl,2012-03-01,2\n")
    assert labels(tmp_path) == ["MCI"]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_a_table_that_r_itself_saved(tmp_path):
    script = """
    table <- data.frame(RID = 1:3, day = as.Date(c("1941-03-01", NA, "2012-03-05")), text = c("a", NA, "caf\\u00e9"),
      level = factor(c("y", NA, "x")), empty = NA, number = c(1.5, NA, -4), spelt = as.character(4:6))
    attr(table, "spec") <- compiler::cmpfun(function(x) x + 1)
    attr(table$number, "label") <- "A score"
    class(table) <- c("tbl_df", "tbl", "data.frame")
    save(table, file = "table.rda", compress = "xz")
    """
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    found = rda.read_rda((tmp_path / "table.rda").read_bytes(), "table.rda")
    assert found.to_csv(index=False).split() == [
        "RID,day,text,level,empty,number,spelt",
        "1.0,1941-03-01,a,y,,1.5,4",
        "2.0,,,,,,5",
        "3.0,2012-03-05,café,x,,-4.0,6",
    ]


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (entry("ADNIMERGE2/../../MMSE.rda"), "points outside"),
        (entry("/MMSE.rda"), "points outside"),
        (entry("C:\\MMSE.rda"), "points outside"),
        (entry("ADNIMERGE2/data/MMSE.rda", type=tarfile.SYMTYPE, linkname="DXSUM.rda"), "is a link"),
        (entry("ADNIMERGE2/data/MMSE.rda", type=tarfile.LNKTYPE, linkname="DXSUM.rda"), "is a link"),
        (entry("ADNIMERGE2/pipe", type=tarfile.FIFOTYPE), "special file"),
        (entry("a" * 300), "too long a name"),
        (entry("ADNIMERGE2/unused", size=2**40), "limit of 1 GiB"),
        (entry("ADNIMERGE2/unused", size=2**29), "200 times its size"),
    ],
)
def test_an_odd_entry_is_refused(tmp_path, tables, odd, message):
    pack(tmp_path, tables)
    whole = gzip.decompress((path := tmp_path / "ADNIMERGE2.tar.gz").read_bytes())
    path.write_bytes(gzip.compress(odd.tobuf() + whole))
    with pytest.raises(InputError, match=message):
        labels(tmp_path)


def test_headers_count_towards_the_limits(tmp_path, tables, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ENTRIES", 10)
    with pytest.raises(InputError, match="more entries"):
        labels(pack(tmp_path, tables, *[entry("empty")] * 10))
    header = entry("name", type=tarfile.GNUTYPE_LONGNAME, size=2**30).tobuf()
    (tmp_path / "ADNIMERGE2.tar.gz").write_bytes(gzip.compress(header + bytes(2**17)))
    with pytest.raises(InputError, match="header over the limit"):
        labels(tmp_path)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_table_that_unpacks_past_the_limit_is_refused(compress, monkeypatch):
    monkeypatch.setattr(rda, "MAX_TABLE_BYTES", 2**16)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        rda.read_rda(compress(HEADER + bytes(2**17)), "DXSUM.rda")
    with pytest.raises(InputError, match="not a table as R saves it"):
        rda.read_rda(compress(compress(HEADER + bytes(2**17))), "DXSUM.rda")


def test_a_small_table_that_expands_past_the_limit_is_refused(monkeypatch):
    symbol = struct.pack(">4i", 2, 1, 9, 14) + b"compact_intseq" + struct.pack(">i", 254)
    sequence = struct.pack(">i", 238) + symbol + struct.pack(">2i3di", 14, 3, 1e12, 1, 1, 254)
    monkeypatch.setattr(rda, "MAX_OBJECTS", 100)
    for body in (sequence, struct.pack(">2i", 19, 200) + struct.pack(">i", 254) * 200):
        with pytest.raises(InputError, match="over the limit"):
            rda.read_rda(HEADER + body, "DXSUM.rda")


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.99])
def test_what_is_cut_short_is_refused(tmp_path, tables, kept):
    for content in (tables["DXSUM.rda"], gzip.compress(tables["DXSUM.rda"])):
        with pytest.raises(InputError, match="cut short"):
            rda.read_rda(content[: int(kept * len(content))], "DXSUM.rda")
    whole = (path := pack(tmp_path, tables)).read_bytes()
    path.write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InputError, match="cut short"):
        labels(tmp_path)
