"""Two small simulated GEO series on different platforms, and some new samples, for the tutorial."""

from pathlib import Path

import numpy as np
import pandas as pd

from staging.core.storage import check_empty, write_csv, write_text
from staging.data.sources.geo import SIMULATED_TITLE
from staging.data.sources.simulated.download import Simulation, simulate

_SIZE = Simulation(samples=505, probes=3000)
_STATUS = {"CN": "CTL", "MCI": "MCI", "AD": "AD"}


def write_practice_files(folder: Path) -> None:
    """The series share their biology. The second has other probe ids, another scale, and fewer probes."""
    check_empty(folder)
    _, draws, expression = simulate(_SIZE, 0)
    probes = expression.probes
    ids = [f"GSM{90_000_001 + number}" for number in range(len(draws))]
    values = pd.DataFrame(expression.values, probes["ProbeSet"].to_numpy(), ids)
    described = pd.DataFrame(
        {
            "status": draws["label"].map(_STATUS),
            "age": draws["AGE"].round(),
            "gender": draws["PTGENDER"],
            "tissue": "blood",
        }
    ).set_axis(ids)
    genes = pd.DataFrame(
        {"Gene symbol": probes["Symbol"].str.replace(" || ", "///"), "Gene ID": probes["LocusLink"].str[3:]}
    ).set_axis(values.index)
    _write_series(folder, 1, values.iloc[:, :300], described, genes)
    kept = np.arange(len(values)) % 20 > 0
    renamed = [f"SIMN_{number}" for number in range(kept.sum())]
    _write_series(
        folder, 2, (1.3 * values.iloc[kept, 300:500] + 2).set_axis(renamed), described, genes[kept].set_axis(renamed)
    )
    write_csv(folder / "new_samples.csv", values.iloc[:, 500:].T.reset_index(names="sample_id"))


def _write_series(
    folder: Path, number: int, values: pd.DataFrame, described: pd.DataFrame, genes: pd.DataFrame
) -> None:
    platform = f"GPL90000{number}"
    lines = [
        ("!Series_title", [SIMULATED_TITLE]),
        ("!Sample_geo_accession", list(values)),
        ("!Sample_platform_id", [platform] * values.shape[1]),
        *(
            ("!Sample_characteristics_ch1", [f"{key}: {value}" for value in described.loc[values.columns, key]])
            for key in described
        ),
    ]
    head = "".join("\t".join([name, *(f'"{cell}"' for cell in cells)]) + "\n" for name, cells in lines)
    table = values.to_csv(sep="\t", index_label="ID_REF", float_format="%.3f", lineterminator="\n")
    write_text(
        folder / f"GSE900000{number}_series_matrix.txt",
        f"{head}!series_matrix_table_begin\n{table}!series_matrix_table_end\n",
    )
    table = genes.to_csv(sep="\t", index_label="ID", lineterminator="\n")
    write_text(folder / f"{platform}.annot", f"^Annotation\n!platform_table_begin\n{table}!platform_table_end\n")
