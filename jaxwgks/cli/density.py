"""The options that describe the classes: --density, --centers and --priors."""

import ast
import runpy
import sys
from pathlib import Path
from typing import Any

import jaxwgks as jw
from jaxwgks.cli.options import Args, Parser, numbers


def add_density(parser: Any) -> None:
    parser.add_argument(
        "--density",
        help="gaussian, student_t, laplace, uniform or mixture, with parameters as in student_t:df=3,scale=2 "
        "or 'uniform(0, 1)'; a list with one for each class, as in '[gaussian, gaussian(scale=2)]'; or FILE.py:NAME, "
        "which runs that file",
    )


def add_centers(parser: Any) -> None:
    parser.add_argument(
        "--centers",
        help="axes, circle, grid, or for each class a point or a list of clusters, as in '[[0,0],[1,0],[0,2]]' or "
        "'[0,1,2j]'",
    )


def add_setting(parser: Parser) -> None:
    add_density(parser)
    add_centers(parser)
    parser.add_argument("--priors", type=numbers, help="k class probabilities, such as 0.1,0.2,0.7")


def is_white(args: Args) -> bool:
    """Tells whether the exact formulas apply."""
    return args.density is None and args.centers is None


def setting(args: Args) -> dict[str, Any]:
    """Returns the keywords that `add_setting` asked for."""
    return {
        "density": load_density(args.density),
        "centers": load_centers(args.centers),
        "priors": args.priors,
    }


def load_centers(text: str | None) -> Any:
    return text if text is None or text.isalpha() else parse_call("--centers", text, {})


def load_density(text: str | None) -> Any:
    if text is None:
        return None
    path, _, name = text.rpartition(":")
    if text.endswith(".py"):
        raise ValueError(f"--density needs the density's name in that file, as in {text}:my_density")
    if not path.endswith(".py"):
        return parse_call(
            "--density", text, {name: getattr(jw.densities, name) for name in jw.densities.__all__}
        )
    if not Path(path).is_file():
        raise ValueError(f"--density names the file {path}, which does not exist")
    from jaxwgks.base import runtime

    # As under `python FILE.py`. The folder stays on the path, since the density's functions may import as they run.
    sys.path.insert(0, str(Path(path).resolve().parent))
    try:
        with runtime.pinned():
            names = runpy.run_path(path)
    except Exception as error:
        raise ValueError(
            f"running {path} for --density failed with {type(error).__name__}: {error}"
        ) from error
    if name not in names:
        raise ValueError(f"{path} defines no {name!r}; give the name of its Density")
    return names[name]


def parse_call(flag: str, text: str, makers: dict[str, Any]) -> Any:
    """Evaluates literals, lists, and calls of the `makers`, and nothing else. `name:a=1` is `name(a=1)`."""

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return [value(item) for item in node.elts]
        call = ast.Call(node, [], []) if isinstance(node, ast.Name) else node
        if not isinstance(call, ast.Call):
            try:
                return ast.literal_eval(node)
            except ValueError:
                raise SyntaxError(f"{ast.unparse(node)} is not a plain value") from None
        maker = makers.get(ast.unparse(call.func))
        if maker is None:
            raise SyntaxError(f"{ast.unparse(call.func)} is none of {', '.join(makers) or 'the choices'}")
        return maker(*map(value, call.args), **{str(word.arg): value(word.value) for word in call.keywords})

    name, colon, arguments = text.strip().partition(":")
    try:
        return value(ast.parse(f"{name}({arguments})" if colon else name, mode="eval").body)
    except (SyntaxError, TypeError) as error:
        raise ValueError(f"cannot read {flag} {text}: {error.args[0]}; see --help") from None
