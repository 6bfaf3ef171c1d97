"""The command line. It imports nothing heavy until the options are known to be right."""

import atexit
import errno
import gc
import io
import logging
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

import staging
from staging import config
from staging.errors import InputError, suggest

HELP = """\
Usage: staging COMMAND option=value ...

  train     Run a study                    modality=genes data=adni data.dir=ADNI out=runs/first
  inspect   Check the data, and stop       data=table data.path=X.csv data.samples=samples.csv
  predict   Score new samples              run=runs/first data=table data.path=new.csv out=scored.csv
  validate  Test on another cohort         run=runs/first data=geo data.source=GSE63061 [mode=refit]
  explain   Explain one sample of a run    run=runs/first sample=ID [class=AD] [out=file.csv]
  compare   Compare two runs               run=runs/first other=runs/second
  report    Draw a run's report again      run=runs/first
  share     Export aggregates only         run=runs/first out=public
  fetch     Fill the cache from GEO        GSE63060 GPL6947 [data.platform=GPL570]
  simulate  Write the tutorial's files     out=practice

Choices
{choices}

Common options
  out= seed= resplits= workers= accelerator=auto|cpu|gpu permutations= scheduler=
  data.dir= data.path= data.source= data.samples= data.label= data.subject= data.batch=
  data.covariates=[..] data.classes=[..] data.exclude=[..] data.where= data.seed=

  --config           Print every option with its value, and stop
  --config-dir DIR   Also look for config files, such as your own experiment, in DIR
  --multirun         Sweep over comma-separated values, as in seed=0,1,2
"""
_RESUMES = "The same command with the same out= resumes."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or {"-h", "--help"} & set(words) or words == ["help"]:
        choices = (f"  {group + '=':12}{' '.join(config.choices(group))}" for group in config.GROUPS)
        print(HELP.format(choices="\n".join(choices)))
        return 0
    # Collecting among the libraries' million long-lived objects costs seconds at import and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected stream on Windows cannot hold every name
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("staging"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        if words[0] not in _COMMANDS:
            raise InputError(f"Unknown command '{words[0]}'. {suggest(words[0], _COMMANDS)}")
        _COMMANDS[words[0]](_config_dir_as_option(words[1:]))
    except InputError as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        return _fail(f"Interrupted. {_RESUMES}", 130)
    except MemoryError:
        return _fail(f"Out of memory. Use fewer workers or a larger machine. {_RESUMES}", 1)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return _fail(f"{error}. Free some disk space. {_RESUMES}" if full else f"{error}.", 1)
    finally:
        logger.removeHandler(handler)
    return 0


def _fail(message: str, status: int) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return status


def _config_dir_as_option(words: list[str]) -> list[str]:
    """Turn Hydra's `--config-dir DIR` and `--config-dir=DIR` into an ordinary option."""
    if "--config-dir" in words[:-1]:
        at = words.index("--config-dir")
        words[at : at + 2] = [f"config_dir={words[at + 1]}"]
    return [re.sub("^--config-dir=", "config_dir=", word) for word in words]


def _flag(words: list[str], *names: str) -> bool:
    found = [word for word in words if word in names]
    words[:] = [word for word in words if word not in names]
    return bool(found)


def _take(words: list[str], *required: str, optional: Sequence[str] = (), others: bool = False) -> dict[str, Any]:
    """A command's own options as text, and with `others` the rest as parsed options."""
    pairs = [(word, *word.partition("=")[::2]) for word in words]
    own = {key: config.unquote(value) for _, key, value in pairs if key in (*required, *optional)}
    rest = config.parse_words([word for word, key, _ in pairs if key not in own])
    if rest and not others:
        raise InputError(f"Unknown option '{next(iter(rest))}'. {suggest(next(iter(rest)), (*required, *optional))}")
    if absent := [name for name in required if name not in own]:
        raise InputError(f"This command needs {absent[0]}=. See 'staging --help'.")
    return own | rest


def _train(words: list[str]) -> None:
    sweeping, printing = _flag(words, "-m", "--multirun"), _flag(words, "--config")
    runs = [config.parse_words(run) for run in (config.sweep(words) if sweeping else [words])]
    checked = [config.from_options(options) for options in runs]
    if printing:
        print(yaml.safe_dump_all([settings.model_dump(mode="json") for settings in checked], sort_keys=False))
        return
    from staging.report.terminal import print_summary
    from staging.run.folder import with_folder

    parent = Path(with_folder(checked[0]).out or "")
    for number, options in enumerate(runs):
        print_summary(staging.train(**options | {"out": parent / str(number) if sweeping else parent}))


def _inspect(words: list[str]) -> None:
    config.from_options(options := config.parse_words(words))
    from staging.report.terminal import print_inspection

    print_inspection(staging.inspect(**options))


def _predict(words: list[str]) -> None:
    options = _take(words, "run", others=True)
    config.from_options({name: value for name, value in options.items() if name != "run"})
    from staging.storage import csv_text

    scored = staging.predict(**options)
    print(f"Scored {len(scored):,} samples into {options['out']}" if options.get("out") else csv_text(scored).rstrip())


def _validate(words: list[str]) -> None:
    options = _take(words, "run", optional=("mode", "harmonise"), others=True)
    config.from_options({name: value for name, value in options.items() if name not in ("run", "mode", "harmonise")})
    from staging.report.terminal import print_summary

    print_summary(staging.validate(**options))


def _explain(words: list[str]) -> None:
    options = _take(words, "run", "sample", optional=("class", "out"))
    from staging.report.terminal import print_explanation
    from staging.storage import check_empty, write_csv

    if "out" in options:
        check_empty(Path(options["out"]))
    found = staging.explain_sample(options["run"], options["sample"], options.get("class"))
    print_explanation(found, staging.open_run(options["run"]).record["simulated"])
    if "out" in options:
        write_csv(Path(options["out"]), found["contributions"])


def _compare(words: list[str]) -> None:
    options = _take(words, "run", "other")
    from staging.report.terminal import marked, print_table

    first, second = staging.open_run(options["run"]), staging.open_run(options["other"])
    print_table(
        staging.compare(first, second), marked(f"{first.path} against {second.path}", first.record["simulated"])
    )


def _report(words: list[str]) -> None:
    print(staging.redraw(**_take(words, "run")))


def _share(words: list[str]) -> None:
    print(staging.share(**_take(words, "run", "out")))


def _fetch(words: list[str]) -> None:
    accessions = [word.upper() for word in words if "=" not in word]
    platform = _take([word for word in words if "=" in word], optional=("data.platform",)).get("data.platform")
    from staging.sources.geo import fetch

    for accession in accessions or [""]:
        print(*fetch(accession, platform), sep="\n")


def _simulate(words: list[str]) -> None:
    folder = Path(_take(words, "out")["out"])
    from staging.sources.simulated.practice import write_practice_files

    write_practice_files(folder)
    print(f"Wrote two SIMULATED series, their platforms and five new samples into {folder}")


_COMMANDS: dict[str, Callable[[list[str]], None]] = {
    "train": _train,
    "inspect": _inspect,
    "predict": _predict,
    "validate": _validate,
    "explain": _explain,
    "compare": _compare,
    "report": _report,
    "share": _share,
    "fetch": _fetch,
    "simulate": _simulate,
}
