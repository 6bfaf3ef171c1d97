import os

import pytest

from staging import InputError
from staging.core import cache


def test_the_cache_drops_what_was_used_longest_ago_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("STAGING_CACHE", str(tmp_path))
    names = ["geo/mine.txt", "geo/GSE1_x.gz", "selections/a.npz", "simulated/seed0-a/t.csv", "selections/b.npz"]
    for age, name in enumerate([*names, "selections/c.npz"]):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(1000))
        for old in (path, path.parent):
            os.utime(old, (age, age))
    cache.used(tmp_path / "selections/a.npz")

    def left(gigabytes):
        monkeypatch.setenv("STAGING_CACHE_GB", gigabytes)
        cache.prune()
        return {path.name for path in tmp_path.rglob("*") if path.is_file()}

    assert len(left("")) == 6
    assert left("3e-6") == {"mine.txt", "GSE1_x.gz", "a.npz", "c.npz"}
    assert left("0") == {"mine.txt", "a.npz"}
    with pytest.raises(InputError, match="STAGING_CACHE_GB=lots"):
        left("lots")
