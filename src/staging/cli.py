"""The command line. It imports nothing heavy until the options are known to be right."""

import argparse
import atexit
import errno
import gc
import io
import logging
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

import staging
from staging.core import config
from staging.core.errors import InputError, suggest
from staging.core.targets import described

_COMMON = """\
choices:
{choices}

common options:
  out= seed= resplits= workers= accelerator=auto|cpu|gpu permutations= scheduler=
  data.dir= data.path= data.source= data.samples= data.label= data.subject= data.batch=
  data.covariates=[..] data.classes=[..] data.exclude=[..] data.where= data.seed=
  model._target_=your.Class, and likewise for selection, sampler, task and data
"""
_RESUMES = "The same command with the same out= resumes."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    parser = _parser()
    try:
        if words[:1] and not words[0].startswith("-") and words[0] not in (*_COMMANDS, "help"):
            return _fail(f"Unknown command '{words[0]}'. {suggest(words[0], _COMMANDS)}", 2)
        parsed, rest = parser.parse_known_args(words if words not in ([], ["help"]) else ["--help"])
    except SystemExit as done:  # after help, the version or a misused flag
        return int(done.code or 0)
    if flag := next((word for word in rest if word.startswith("-")), None):
        return _fail(
            f"Unknown flag {flag}. Options are written name=value, as in {flag.lstrip('-').partition('=')[0]}=...", 2
        )
    parsed.words += rest + ([f"config_dir={parsed.config_dir}"] if getattr(parsed, "config_dir", None) else [])
    # Collecting among the libraries' million long-lived objects costs seconds at import and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected stream on Windows cannot hold every name
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("staging"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        _COMMANDS[parsed.command][0](parsed)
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


def _parser() -> argparse.ArgumentParser:
    choices = "\n".join(f"  {group + '=':12}{' '.join(config.choices(group))}" for group in config.GROUPS)
    common = _COMMON.format(choices=choices)
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    parser = argparse.ArgumentParser("staging", description=staging.__doc__, epilog=common, **style)
    parser.add_argument("--version", action="version", version=version("ad-staging"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (function, example) in _COMMANDS.items():
        reads_data = name in ("train", "inspect", "predict", "validate")
        epilog = f"example:\n  staging {name} {example}\n" + f"\n{common}" * (name in ("train", "inspect"))
        command = commands.add_parser(name, help=function.__doc__, description=function.__doc__, epilog=epilog, **style)
        command.add_argument("words", nargs="*", metavar="option=value")
        if reads_data:
            command.add_argument("--config-dir", metavar="DIR", help="also look for config files in DIR")
        if name == "train":
            command.add_argument("--config", action="store_true", help="print every option with its value, and stop")
            command.add_argument("-m", "--multirun", action="store_true", help="sweep over values, as in seed=0,1,2")
    return parser


def _take(words: list[str], *required: str, optional: Sequence[str] = (), others: bool = False) -> dict[str, Any]:
    """A command's own options as text, and with `others` the rest as parsed options."""
    pairs = [(word, *word.partition("=")[::2]) for word in words]
    own: dict[str, Any] = {key: config.unquote(value) for _, key, value in pairs if key in (*required, *optional)}
    own |= config.parse_words([word for word, key, _ in pairs if key == "trust" and key in own])
    rest = config.parse_words([word for word, key, _ in pairs if key not in own])
    if rest and not others:
        raise InputError(f"Unknown option '{next(iter(rest))}'. {suggest(next(iter(rest)), (*required, *optional))}")
    if absent := [name for name in required if name not in own]:
        raise InputError(f"This command needs {absent[0]}=. Add --help for an example.")
    return own | rest


def _train(given: argparse.Namespace) -> None:
    """Run a study."""
    runs = [config.parse_words(run) for run in (config.sweep(given.words) if given.multirun else [given.words])]
    checked = [config.from_options(options) for options in runs]
    from staging.run.plan import Plan

    checked = [Plan.of(settings).settings for settings in checked]
    if given.config:
        print(yaml.safe_dump_all(map(described, checked), sort_keys=False))
        return
    from staging.report.sweep import OPTIMISTIC, write_sweep
    from staging.report.terminal import print_summary, print_table
    from staging.run.folder import with_folder

    folders = [settings.out for settings in checked]
    if given.multirun and (None in folders or len(set(folders)) < len(runs)):  # unless out= names each run's own
        parent = Path(with_folder(checked[0]).out or "")
        folders = [str(parent / str(number)) for number in range(len(runs))]
    finished = []
    for options, folder in zip(runs, folders, strict=True):
        finished.append(staging.train(**options | {"out": folder}))
        print_summary(finished[-1])
    if given.multirun:
        table, path = write_sweep(finished, runs)
        print_table(table, "Sweep")
        print(f"{OPTIMISTIC}\nTable: {path}")


def _inspect(given: argparse.Namespace) -> None:
    """Check the data, and stop."""
    config.from_options(options := config.parse_words(given.words))
    from staging.report.terminal import print_inspection

    print_inspection(staging.inspect(**options))


def _predict(given: argparse.Namespace) -> None:
    """Score new samples."""
    options = _take(given.words, "run", others=True)
    config.from_options({name: value for name, value in options.items() if name not in ("run", "trust")})
    from staging.core.storage import csv_text

    scored = staging.predict(**options)
    print(f"Scored {len(scored):,} samples into {options['out']}" if options.get("out") else csv_text(scored).rstrip())


def _validate(given: argparse.Namespace) -> None:
    """Test a run on another cohort."""
    options = _take(given.words, "run", optional=("mode", "harmonise"), others=True)
    config.from_options(
        {name: value for name, value in options.items() if name not in ("run", "mode", "harmonise", "trust")}
    )
    from staging.report.terminal import print_summary

    print_summary(staging.validate(**options))


def _explain(given: argparse.Namespace) -> None:
    """Explain one sample of a run."""
    options = _take(given.words, "run", "sample", optional=("class", "out", "trust"))
    from staging.core.storage import check_empty, write_csv
    from staging.report.terminal import print_explanation

    if "out" in options:
        check_empty(Path(options["out"]))
    found = staging.explain_sample(
        options["run"], options["sample"], options.get("class"), trust=options.get("trust", ())
    )
    print_explanation(found, staging.open_run(options["run"]).record["simulated"])
    if "out" in options:
        write_csv(Path(options["out"]), found["contributions"])


def _compare(given: argparse.Namespace) -> None:
    """Compare two runs on the same splits."""
    options = _take(given.words, "run", "other")
    from staging.report.terminal import marked, print_table

    first, second = staging.open_run(options["run"]), staging.open_run(options["other"])
    print_table(
        staging.compare(first, second), marked(f"{first.path} against {second.path}", first.record["simulated"])
    )


def _report(given: argparse.Namespace) -> None:
    """Draw a run's report again."""
    print(staging.redraw(**_take(given.words, "run")))


def _share(given: argparse.Namespace) -> None:
    """Export aggregates only."""
    print(staging.share(**_take(given.words, "run", "out")))


def _fetch(given: argparse.Namespace) -> None:
    """Fill the cache from GEO."""
    accessions = [word.upper() for word in given.words if "=" not in word]
    platform = _take([word for word in given.words if "=" in word], optional=("data.platform",)).get("data.platform")
    from staging.data.sources.geo import fetch

    for accession in accessions or [""]:
        print(*fetch(accession, platform), sep="\n")


def _simulate(given: argparse.Namespace) -> None:
    """Write the tutorial's files."""
    folder = Path(_take(given.words, "out")["out"])
    from staging.data.sources.simulated.practice import write_practice_files

    write_practice_files(folder)
    print(f"Wrote two SIMULATED series, their platforms and five new samples into {folder}")


# Each command's function, and an example of its options.
_COMMANDS: dict[str, tuple[Callable[[argparse.Namespace], None], str]] = {
    "train": (_train, "modality=genes data=adni data.dir=ADNI out=runs/first"),
    "inspect": (_inspect, "data=table data.path=X.csv data.samples=samples.csv"),
    "predict": (_predict, "run=runs/first data=table data.path=new.csv [out=scored.csv] [trust=[your.Class]]"),
    "validate": (_validate, "run=runs/first data=geo data.source=GSE63061 [mode=refit] [harmonise=always]"),
    "explain": (_explain, "run=runs/first sample=ID [class=AD] [out=file.csv]"),
    "compare": (_compare, "run=runs/first other=runs/second"),
    "report": (_report, "run=runs/first"),
    "share": (_share, "run=runs/first out=public"),
    "fetch": (_fetch, "GSE63060 GPL6947 [data.platform=GPL570]"),
    "simulate": (_simulate, "out=practice"),
}
