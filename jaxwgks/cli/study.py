"""`jaxwgks study nn` and `boundary`."""

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import jaxwgks as jw
from jaxwgks.cli import options
from jaxwgks.cli.boundary import refuse_gpu
from jaxwgks.cli.options import Args, Parser, count, numbers
from jaxwgks.cli.output import report, tell
from jaxwgks.cli.reading import add_reading, read_input, reading_keywords

_NN_GRID = ("k", "errors", "n_per_class", "n_test_per_class", "repeats")


def register(commands: Any) -> None:
    summary = "the experiments of the two papers, as tables and figures"
    epilog = "example:\n  jaxwgks study nn --out results/"
    group = commands.add_parser("study", help=summary, description=summary, epilog=epilog)
    studies = group.add_subparsers(required=True, metavar="study")

    parser = options.command(
        studies,
        "nn",
        _nn,
        "the error of 1-NN against the Bayes error (Frasch et al. 2011)",
        "study nn --out results/",
        "study nn --classifier sklearn.naive_bayes:GaussianNB --k 2,5 --out bayes/",
    )
    _add_common(parser, "5,000 test rows a class, not 1,000")
    parser.add_argument("--classifier", metavar="MODULE:CLASS", help="a scikit-learn classifier, not 1-NN")
    parser.add_argument("--params", metavar="JSON", help="its arguments, such as '{\"n_neighbors\": 5}'")
    parser.add_argument("--k", type=numbers, help="numbers of classes (default: 2,5,10,20)")
    parser.add_argument(
        "--error", dest="errors", type=numbers, help="Bayes errors (default: 0.05 to chance, by 0.05)"
    )
    parser.add_argument(
        "--train-rows",
        dest="n_per_class",
        metavar="ROWS",
        type=numbers,
        help="training rows a class, such as 100,1000",
    )
    parser.add_argument(
        "--test-rows", dest="n_test_per_class", metavar="ROWS", type=count, help="test rows a class"
    )
    parser.add_argument("--repeats", type=count, help="independent draws of each setting (default: 12)")

    parser = options.command(
        studies,
        "boundary",
        _boundary,
        "the accuracy of three classifiers against the boundary length (Macià et al. 2008)",
        "study boundary --out results/",
        "study boundary mine.csv other.arff --experiments twins --full --out twins/",
    )
    parser.add_argument("files", nargs="*", metavar="file", help="real data to compare with its twins")
    _add_common(parser, "100 data sets a level and 100 twins, not 30")
    parser.add_argument("--experiments", metavar="NAMES", help="some of same_tree,new_tree,twins")
    parser.add_argument("--repeats", type=count, help="data sets a level, in every experiment")
    add_reading(parser)
    parser.set_defaults(cpu_only=True)  # scikit-learn does the work


def _add_common(parser: Parser, full: str) -> None:
    parser.add_argument(
        "--out", metavar="FOLDER", required=True, help="where to write; an interrupted run there continues"
    )
    parser.add_argument("--full", action="store_true", help=f"the paper's grid: {full}")
    parser.add_argument("--no-figures", dest="figures", action="store_false", help="write the tables only")
    options.add_seed(parser)


def _common(args: Args) -> dict[str, Any]:
    return {"full": args.full, "seed": args.seed, "figures": args.figures, "progress": not args.quiet}


def _classifier(name: str | None, params: str | None) -> Any:
    if name is None:
        if params is not None:
            raise ValueError("--params gives the arguments of --classifier; name one, or leave it out")
        return None
    module, _, attribute = name.partition(":")
    if not (attribute and all(part.isidentifier() for part in module.split("."))):
        raise ValueError(f"--classifier must be MODULE:CLASS, such as sklearn.svm:SVC; got {name!r}")
    try:
        keywords = json.loads(params or "{}")
    except ValueError:
        keywords = None
    if not isinstance(keywords, dict):
        raise ValueError(f"""--params must be a JSON object, such as '{{"C": 10}}'; got {params!r}""")
    from jaxwgks.base.extras import import_extra

    import_extra("sklearn", "study")
    sys.path.append(os.getcwd())  # for the user's own module, as under python -m
    try:
        return getattr(importlib.import_module(module), attribute)(**keywords)
    except (ImportError, AttributeError, TypeError) as error:
        raise ValueError(f"cannot make {name}: {error}; check --classifier and --params") from None
    finally:
        sys.path.remove(os.getcwd())


def _nn(args: Args) -> None:
    grid = {name: getattr(args, name) for name in _NN_GRID if getattr(args, name) is not None}
    classifier = _classifier(args.classifier, args.params)
    _report(args, jw.study_nn(args.out, classifier=classifier, **grid, **_common(args)))


def _boundary(args: Args) -> None:
    refuse_gpu(args)
    if not args.files and reading_keywords(args):
        raise ValueError("--label, --drop and their like say how to read a file; name one, or leave them out")
    names = [Path(file).stem for file in args.files]
    names = names if len(set(names)) == len(names) else args.files
    data = {}
    for name, file in zip(names, args.files, strict=True):
        table, _ = read_input(args, file)
        data[name] = table.to_frame(), table.codes
        if not args.quiet:
            tell(
                f"{name}: {len(table.y):,} rows ({table.dropped_rows:,} dropped), {len(table.feature_names):,} "
                f"features, {len(table.classes):,} classes in the column {table.label}"
            )
    experiments = None if args.experiments is None else args.experiments.split(",")
    study = jw.study_boundary(
        args.out, data=data, experiments=experiments, repeats=args.repeats, **_common(args)
    )
    _report(args, study)


def _report(args: Args, study: Any) -> None:
    from jaxwgks.studies.results import without_nan

    fields = {"name": study.name, "files": [str(file) for file in study.files]}
    if args.json:
        summary = {name: without_nan(column) for name, column in study.summary.items()}
        fields |= {"parameters": study.parameters, "summary": summary}
    else:
        fields |= {"rows": int(study.summary["count"].sum()), "settings": len(study.summary["count"])}
    report(args, {}, fields)
