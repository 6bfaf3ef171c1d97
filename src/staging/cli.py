"""The command line. It imports nothing heavy until the options are known to be right."""

import argparse
import atexit
import errno
import gc
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

import staging
from staging.core import config
from staging.core.errors import InputError, counted, suggest
from staging.core.option_help import option_lines, short_config
from staging.core.targets import described

_OWN_FLAGS = ("--help", "--version", "--config", "--full-config", "--config-dir", "--multirun")
_OWN_PARTS = """\

Write an option as name=value or as --name value. docs/options.md has them all, and --config shows a study's own.
model._target_=your.Class names a class of your own, and likewise for selection, sampler, task and data."""
_RESUMES = "The same command with the same out= resumes."


def run(*words: str) -> NoReturn:
    """Run the command line, after any given words, and end the process."""
    status = None

    def leave() -> None:
        # Last of the exit handlers. Unloading the libraries would take a third of a second more.
        if status is not None:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    atexit.register(leave)
    sys.exit(status := main([*words, *sys.argv[1:]]))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    words = [*words[1:2], "--help"] if words[:1] in ([], ["help"]) else [words[0], *_flags_as_options(words[1:])]
    parser = _parser()
    try:
        if words[:1] and not words[0].startswith("-") and words[0] not in _COMMANDS:
            return _fail(f"Unknown command '{words[0]}'. {suggest(words[0], _COMMANDS)}", 2)
        parsed, rest = parser.parse_known_args(words)
    except SystemExit as done:  # after help, the version or a misused flag
        return int(done.code or 0)
    if flag := next((word for word in rest if word.startswith("-")), None):
        return _fail(f"staging {parsed.command} has no flag {flag}. Add --help to see its options.", 2)
    parsed.words += rest + ([f"config_dir={parsed.config_dir}"] if getattr(parsed, "config_dir", None) else [])
    # Collecting among the libraries' million long-lived objects costs seconds at import and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # After each start and fork, OpenBLAS's idle threads would otherwise spin for a tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected stream on Windows cannot hold every name
        sys.stdout.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("staging"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        _COMMANDS[parsed.command].function(parsed)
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
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    choices = "\n".join(
        ["choices:", *option_lines(config.GROUPS), "", "For a command's options: staging COMMAND --help"]
    )
    parser = argparse.ArgumentParser("staging", description=staging.__doc__, epilog=choices, **style)
    parser.add_argument("--version", action="version", version=version("ad-staging"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (function, usage, options, example) in _COMMANDS.items():
        epilog = ["settings:", *option_lines(options), *[_OWN_PARTS] * (name == "train")]
        command = commands.add_parser(
            name,
            prog=f"staging {name}",
            usage=f"%(prog)s {usage}",
            help=function.__doc__,
            description=function.__doc__,
            epilog="\n".join([*epilog, "", "example:", f"  staging {name} {example}"]),
            **style,
        )
        command.add_argument("words", nargs="*", help=argparse.SUPPRESS)
        if "data.path" in options:
            command.add_argument("--config-dir", metavar="DIR", help="also look for config files in DIR")
        if name == "train":
            command.add_argument("--config", action="store_true", help="print this study's settings, and stop")
            command.add_argument("--full-config", action="store_true", help="print every option's value, and stop")
            command.add_argument("-m", "--multirun", action="store_true", help="sweep over values, as in seed=0,1,2")
    return parser


def _flags_as_options(words: list[str]) -> Iterator[str]:
    """Rewrite `--split.test-size 0.2`, with or without `=`, as `split.test_size=0.2`. A flag with no value is true."""
    while words:
        word, *words = words
        name, equals, value = word.partition("=")
        if not word.startswith("--") or name in _OWN_FLAGS:
            yield word
            continue
        if not equals:
            has_value = words and not re.match(r"--|-[hm]$|[\w.]+=[^=]", words[0])
            value, *words = words if has_value else ["true", *words]
        # Past the second dot come users' own names.
        yield f"{re.sub(r'^[^.]*([.][^.]*)?', lambda found: found[0].replace('-', '_'), name[2:])}={value}"


def _take(words: list[str], *required: str, optional: Sequence[str] = (), others: bool = False) -> dict[str, Any]:
    """A command's own options as text, and with `others` the rest as parsed options.

    Words without a name stand for the `required` options, in their order.
    """
    unnamed = iter([name for name in required if not any(word.startswith(f"{name}=") for word in words)])
    is_bare = (not re.match(r"\+*\w+(\.[^/]*)?=|~\w+\.", word) for word in words)
    words = [
        f"{name}={word}" if bare and (name := next(unnamed, None)) else word
        for word, bare in zip(words, is_bare, strict=True)
    ]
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
    if given.config or given.full_config:
        whole = yaml.safe_dump_all(map(described, checked), sort_keys=False)
        print(whole if given.full_config else "\n---\n".join(map(short_config, checked)))
        return
    from staging.run.folder import with_folder

    folders = [settings.out for settings in checked]
    if given.multirun and (None in folders or len(set(folders)) < len(runs)):  # unless out= names each run's own
        parent = Path(with_folder(checked[0]).out or "")
        folders = [str(parent / str(number)) for number in range(len(runs))]
    finished = []
    for options, folder in zip(runs, folders, strict=True):
        finished.append(staging.train(**options | {"out": folder}))
        from staging.report.terminal import print_summary, print_table

        print_summary(finished[-1])
    if given.multirun:
        from staging.report.sweep import OPTIMISTIC, write_sweep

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
    print(
        f"Scored {counted(len(scored), 'sample')} into {options['out']}"
        if options.get("out")
        else csv_text(scored).rstrip()
    )


def _validate(given: argparse.Namespace) -> None:
    """Test a run on another cohort."""
    options = _take(given.words, "run", optional=("mode", "harmonise"), others=True)
    config.from_options(
        {name: value for name, value in options.items() if name not in ("run", "mode", "harmonise", "trust")}
    )
    from staging.report.terminal import print_summary

    print_summary(staging.validate(**options))


def _panel(given: argparse.Namespace) -> None:
    """Repeat a run with a linear panel of some size."""
    options = _take(given.words, "run", "size", optional=("trust",), others=True)
    from staging.report.terminal import print_summary

    print_summary(run := staging.panel(**options))
    print(f"Formula: {run.path / 'model' / 'formula.csv'}")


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
    options = _take([word for word in given.words if "=" in word], optional=("data.platform", "data.file"))
    from staging.data.sources.geo import fetch

    for accession in accessions or [""]:
        print(*fetch(accession, options.get("data.platform"), options.get("data.file")), sep="\n")


def _simulate(given: argparse.Namespace) -> None:
    """Write the tutorial's files."""
    folder = Path(_take(given.words, "out")["out"])
    from staging.data.sources.simulated.practice import write_practice_files

    write_practice_files(folder)
    print(f"Wrote two SIMULATED series, their platforms and five new samples into {folder}")


class _Command(NamedTuple):
    function: Callable[[argparse.Namespace], None]
    usage: str
    options: Sequence[str]
    example: str


_FILES = ("data", "data.path", "data.samples", "data.source", "data.dir")
_COLUMNS = tuple(f"data.{name}" for name in ("label", "subject", "batch", "classes", "covariates", "exclude", "where"))
_STUDY = ("selection", "sampler", "model", "experiment", "out", "seed", "resplits", "workers", "accelerator")
_EXTRAS = ("permutations", "compare.groups", "compare.models", "explain.pathways")
_ANY = "[name=value ...]"
_COMMANDS = {
    "train": _Command(
        _train,
        _ANY,
        (*_FILES, "data.cohorts", "data.cohort", *_COLUMNS, "modality", "task", *_STUDY, *_EXTRAS),
        "data.path=expression.csv data.samples=samples.csv out=runs/first",
    ),
    "inspect": _Command(
        _inspect, _ANY, (*_FILES, *_COLUMNS, "modality", "task"), "data.path=expression.csv data.samples=samples.csv"
    ),
    "predict": _Command(
        _predict, f"RUN {_ANY}", ("run", *_FILES, "out", "trust"), "runs/first data.path=new.csv out=scored.csv"
    ),
    "validate": _Command(
        _validate,
        f"RUN {_ANY}",
        ("run", *_FILES, "data.label", "mode", "harmonise", "out", "trust"),
        "runs/first data.source=GSE63061 mode=refit out=runs/external",
    ),
    "explain": _Command(
        _explain, f"RUN SAMPLE {_ANY}", ("run", "sample", "class", "out", "trust"), "runs/first GSM90000001 class=AD"
    ),
    "panel": _Command(_panel, f"RUN SIZE {_ANY}", ("run", "size", "out", "trust"), "runs/first 10 out=runs/ten"),
    "compare": _Command(_compare, "RUN OTHER", ("run", "other"), "runs/first runs/second"),
    "report": _Command(_report, "RUN", ("run",), "runs/first"),
    "share": _Command(_share, "RUN OUT", ("run", "out"), "runs/first public"),
    "fetch": _Command(_fetch, f"ACCESSION ... {_ANY}", ("data.platform", "data.file"), "GSE63060 GPL6947"),
    "simulate": _Command(_simulate, "OUT", ("out",), "practice"),
}
