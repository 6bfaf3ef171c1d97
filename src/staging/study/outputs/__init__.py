"""Writing the tables of a run folder. A writer returns its entries for `run.json`, and none reads another's files."""

from typing import Any

type Entries = dict[str, Any]


def merged(*written: Entries) -> Entries:
    """The entries of several writers, with all their notes."""
    notes = [note for entries in written for note in entries.get("notes", ())]
    return {key: value for entries in written for key, value in entries.items()} | {"notes": list(dict.fromkeys(notes))}
