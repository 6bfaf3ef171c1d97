"""Writing the simulated download once, and reading it with the ADNI reader."""

import logging
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from filelock import FileLock

from staging.arrays import generator
from staging.cohort import Records
from staging.errors import InputError
from staging.files.file import check_cells
from staging.settings import Settings, Simulation
from staging.sources.adni import read_adni
from staging.sources.simulated import assays, clinical
from staging.sources.simulated.expression import Expression, simulate_expression
from staging.sources.simulated.people import choose_draws, simulate_people, simulate_visits
from staging.storage import cache_folder, digest, text_digest, write_lines, write_text

log = logging.getLogger(__name__)

_DOWNLOAD_DAY = "01Jan2026"


def read_simulated(settings: Settings) -> Records:
    """Read the simulated download, writing it first if the cache lacks it."""
    data = settings.data
    if stray := [name for name in ("dir", "path", "source") if getattr(data, name)]:
        kind = {"dir": "adni", "path": "table", "source": "geo"}[stray[0]]
        raise InputError(f"data.{stray[0]} is set, but the data is the default simulation. Add data={kind}.")
    folder = simulated_download(data.simulation, data.seed)
    log.info("The data is SIMULATED. Its files and their truth are in %s", folder)
    records = read_adni(settings.but(data=data.but(dir=str(folder))))
    records.origin.name = f"simulated cohort (seed {data.seed})"
    return records


def simulated_download(size: Simulation, seed: int) -> Path:
    """The cached folder of one simulation."""
    check_cells("The simulation", size.samples, size.probes)
    code = text_digest(Path(__file__).parent.glob("*.py"))
    folder = cache_folder() / "simulated" / f"seed{seed}-{digest(size.model_dump(), code)}"
    if folder.exists():
        return folder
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
    rng = generator(seed, "tables")
    tables = {
        "ADNIMERGE": clinical.adnimerge(visits, rng),
        "DXSUM": clinical.dxsum(visits),
        "UWNPSYCHSUM": clinical.composites(visits, rng),
        "VITALS": clinical.vitals(visits, rng),
        "UCBERKELEY_AMY_6MM": assays.amyloid_pet(visits, rng),
        "UCBERKELEY_TAU_6MM": assays.tau_pet(visits, rng),
        **assays.freesurfer(visits, rng),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}_{_DOWNLOAD_DAY}.csv", index=False)
    assays.plasma(visits, rng).to_csv(folder / "adni_plasma_qc_multiplex_11Nov2010.csv.zip", index=False)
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
