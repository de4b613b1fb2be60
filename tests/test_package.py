import ast
import doctest
import graphlib
import importlib
import inspect
import re
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from truth import assert_agrees

import jaxwgks as jw
from jaxwgks.cli import build_parser
from jaxwgks.montecarlo import methods
from jaxwgks.montecarlo.statistics import STATISTICS

ROOT = Path(__file__).parents[1]
SOURCES = sorted(path.relative_to(ROOT) for path in (ROOT / "jaxwgks").glob("*/**/*.py"))
PAGES = [
    path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in path.read_text()
]
ENGINE = ["base", "io", "special", "densities", "models", "quadrature", "montecarlo", "kernels", "curves"]
APPLICATIONS = [
    "transforms",
    "boundary",
    "data",
    "twins",
    "problems",
    "recipes",
    "evaluation",
    "plots",
    "studies",
]
LAYERS = [*ENGINE, *APPLICATIONS, "cli"]


def _module(source):
    return ".".join(source.with_suffix("").parts).removesuffix(".__init__")


def _imports(source):
    """Returns our modules that a file imports, at its top or inside a function."""
    modules, found = set(map(_module, SOURCES)), set()
    for node in ast.walk(ast.parse((ROOT / source).read_text())):
        if isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                found.add(name if name in modules else node.module)
        elif isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
    return found & modules


def test_imports_point_downwards_and_make_no_circle():
    graph = {_module(source): _imports(source) for source in SOURCES}
    for module, imported in graph.items():
        allowed = LAYERS[: LAYERS.index(module.split(".")[1]) + 1]
        assert [name for name in imported if name.split(".")[1] not in allowed] == [], module
    graphlib.TopologicalSorter(graph).prepare()


def test_no_formula_asks_which_library_or_plan_it_runs_under():
    """Only the code that lays out a call's tiles may read the plan."""
    layout = (
        "base/",
        "montecarlo/",
        "kernels/orthant",
        "kernels/reduce",
        "data/rows",
        "models/model",
        "models/white",
    )
    for source in SOURCES:
        text, name = (ROOT / source).read_text(), source.relative_to("jaxwgks").as_posix()
        assert not re.search(r"\bis (not )?j?np\b(?!\.)", text), name
        assert name.startswith((*layout, "curves/search/gradient")) or not re.search(r"\.wide\b", text), name


def test_warnings_fail_a_test_unless_one_dependency_raises_them_in_another():
    for module in ("jaxwgks.base.checks", __name__):
        with pytest.raises(DeprecationWarning):
            warnings.warn_explicit("a call of ours", DeprecationWarning, "file.py", 1, module)
    warnings.warn_explicit("a call of SciPy's", DeprecationWarning, "file.py", 1, "scipy.linalg")
    with pytest.raises(jw.AccuracyWarning):
        jw.Problem(2, bayes_error=0.5)


def test_import_is_lazy_and_use_changes_no_setting():
    script = """
import os, sys
import jaxwgks, jaxwgks.cli
assert not {"jax", "optax", "numpy"} & set(sys.modules)
import jax
jax.devices()
before = dict(jax.config.values), dict(os.environ)
jaxwgks.estimate_error(1, 3, method="extreme", n_samples=100)
assert before == (dict(jax.config.values), dict(os.environ))
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_every_public_name_loads():
    assert all(getattr(jw, name).__doc__ for name in jw.__all__)


@pytest.mark.slow
def test_docstring_examples():
    names = [".".join(s.with_suffix("").parts) for s in SOURCES if ">>>" in (ROOT / s).read_text()]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(r.attempted for r in results) > 0 == sum(r.failed for r in results)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
@pytest.mark.slow
def test_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.S):
        exec(compile(block, str(page), "exec"), names)


def test_the_reference_names_every_public_object():
    reference = "".join((ROOT / "docs" / name).read_text() for name in ("interface.md", "evaluation.md"))
    assert [
        name for name in (*jw.__all__, *jw.kernels.__all__) if not re.search(rf"[`.]{name}\b", reference)
    ] == []


def test_commands_in_the_docs_parse():
    text = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    lines = re.findall(r"^jaxwgks ([a-z]+ .*--.*)", text, re.M)
    assert len(lines) > 15
    for line in lines:
        assert build_parser().parse_args(shlex.split(line, comments=True)).run


def test_links_in_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            linked = page.parent / name if name else page
            assert linked.exists(), (page.name, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
                assert anchor in {re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles}, page.name


def _public_callables():
    for module in (jw, jw.kernels, jw.densities, jw.transforms, jw.plots):
        for name in module.__all__:
            if callable(found := getattr(module, name)):
                yield name, found
            if inspect.isclass(found):
                members = inspect.getmembers(found, lambda m: inspect.isfunction(m) or inspect.ismethod(m))
                yield from (
                    (f"{name}.{method}", member)
                    for method, member in members
                    if not method.startswith(("_", "tree_")) and method != "act"
                )


def test_every_public_callable_documents_its_arguments_and_its_result():
    lacking = []
    for name, found in _public_callables():
        if inspect.isclass(found) and issubclass(found, Warning):
            continue
        text, signature = inspect.getdoc(found) or "", inspect.signature(found)
        documented = {
            word for names in re.findall(r"^    ([\w, *]+): ", text, re.M) for word in names.split(", ")
        }
        lacking += [
            (name, argument)
            for argument in signature.parameters.keys() - documented - {"self"}
            if argument[0] != "_"
        ]
        if not inspect.isclass(found) and signature.return_annotation is not None:
            lacking += [(name, "result")] * (not re.search(r"^(Returns|Yields):", text, re.M))
    assert lacking == []


def test_every_flag_has_help():
    parsers, lacking = [build_parser()], []
    for parser in parsers:
        for action in parser._actions:
            if isinstance(action.choices, dict):
                parsers += action.choices.values()
            elif not action.help:
                lacking.append((parser.prog, action.dest))
    assert len(parsers) > 12 and lacking == []


@pytest.mark.slow
def test_the_examples_on_the_architecture_page_work(monkeypatch, cli):
    names = {"__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S):
        exec(block, names)
    monkeypatch.setitem(STATISTICS, "top2", names["TopTwo"]())
    found = cli.json("error --k 5 --lam 0 --statistic top2")
    assert found["top2"] == pytest.approx(3 / 5)
    monkeypatch.setitem(methods.METHODS, "mirrored", names["METHOD"])
    found = cli.json("error --k 3 --lam 2 --priors 0.2,0.3,0.5 --method mirrored")
    assert_agrees(found["error"], found["stderr"], jw.bayes_error(2, 3, priors=[0.2, 0.3, 0.5]))
