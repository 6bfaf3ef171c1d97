"""Writing the simulated download once, and reading it with the ADNI reader."""

import logging
import shutil
from pathlib import Path
from typing import ClassVar, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from filelock import FileLock
from pydantic import Field

from staging.core.arrays import generator
from staging.core.cache import cache_folder, prune, used
from staging.core.settings import Section, Seed
from staging.core.storage import digest, text_digest, write_lines, write_text
from staging.data.cohort import Records, Request
from staging.data.files.file import check_cells
from staging.data.sources.adni import Adni
from staging.data.sources.base import Source
from staging.data.sources.simulated import assays, layouts
from staging.data.sources.simulated.expression import Expression, simulate_expression
from staging.data.sources.simulated.people import choose_draws, simulate_people, simulate_visits

log = logging.getLogger(__name__)


class Simulation(Section):
    """The size, content and layout of the simulated download."""

    samples: int = Field(default=744, ge=40, le=20_000)
    probes: int = Field(default=49_386, ge=200, le=1_000_000)
    people: int = Field(default=2400, ge=100, le=50_000)
    signal: Literal["genes", "none", "plate"] = "genes"
    layout: Literal["tables", "archive", "adnimerge"] = "tables"


class Simulated(Source):
    """A generated download in ADNI's formats."""

    has_standard_markers: ClassVar[bool] = True

    seed: Seed = 0
    simulation: Simulation = Simulation()

    def read(self, request: Request) -> Records:
        """Read the download, writing it first if the cache lacks it."""
        folder = simulated_download(self.simulation, self.seed)
        log.info("The data is SIMULATED. Its files and their truth are in %s", folder)
        records = Adni(dir=str(folder)).read(request)
        records.origin.name = f"simulated cohort (seed {self.seed})"
        return records


def simulated_download(size: Simulation, seed: int) -> Path:
    """The cached folder of one simulation. Its name changes with any option, and with the code that writes it."""
    check_cells("The simulation", size.samples, size.probes)
    code = text_digest(Path(__file__).parent.glob("*.py"))
    folder = cache_folder() / "simulated" / f"seed{seed}-{digest(size.model_dump(), code)}"
    if folder.exists():
        return used(folder)
    prune()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            log.info("Simulating a download in ADNI's formats (once)")
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            write_download(partial, size, seed)
            partial.rename(folder)
    return folder


def simulate(size: Simulation, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, Expression]:
    """Return the visits, the blood draws among them, and their expression."""
    people = simulate_people(max(size.people, 3 * size.samples), generator(seed, "people"))
    visits = simulate_visits(people, generator(seed, "visits"))
    draws = choose_draws(visits, size.samples, generator(seed, "draws"))
    return visits, draws, simulate_expression(draws, size.probes, size.signal, generator(seed, "expression"))


def write_download(folder: Path, size: Simulation, seed: int) -> None:
    """Write every table, and the truth beside them."""
    visits, draws, expression = simulate(size, seed)
    write_text(folder / "SIMULATED.txt", "Simulated data in ADNI's file formats. No person, gene or value is real.\n")
    layouts.write_tables(folder, visits, size.layout, generator(seed, "tables"))
    multiplex = assays.plasma(visits, generator(seed, "multiplex"))
    multiplex.to_csv(folder / "adni_plasma_qc_multiplex_11Nov2010.csv.zip", index=False)
    _write_profile(folder / "ADNI_Gene_Expression_Profile.csv", draws, expression)
    truth = expression.probes.rename(columns={"ProbeSet": "feature", "Symbol": "symbol"})
    truth[["feature", "symbol", "role", "shift"]].to_csv(folder / "truth_probes.csv", index=False)
    draws[["PTID", "VISCODE2", "label"]].to_csv(folder / "truth_samples.csv", index=False)
    write_lines(
        folder / "marker_genes.gmt", ([name, "simulated", *genes] for name, genes in expression.marker_genes.items())
    )


def _write_profile(path: Path, draws: pd.DataFrame, expression: Expression) -> None:
    rng = generator(len(draws), "purity")
    described = {
        "Phase": draws["COLPROT"],
        "Visit": draws["VISCODE"],
        "SubjectID": draws["PTID"],
        "260/280": rng.normal(2.03, 0.05, len(draws)).round(2),
        "260/230": rng.uniform(0.3, 2, len(draws)).round(2),
        "RIN": ["N/A", *expression.rin[1:]],
        "Affy Plate": expression.plate,
        "YearofCollection": draws["date"].dt.year,
    }
    lines = [f"{label},,,{','.join(map(str, cells))},\n" for label, cells in described.items()]
    lines.append("ProbeSet,LocusLink,Symbol" + "," * (len(draws) + 1) + "\n")
    probes = expression.probes
    columns = [probes["ProbeSet"], probes["LocusLink"], probes["Symbol"], *expression.values.T, probes["description"]]
    table = pa.table([pa.array(column) for column in columns], names=list(map(str, range(len(columns)))))
    with path.open("wb") as stream:
        stream.write("".join(lines).encode())
        pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))
