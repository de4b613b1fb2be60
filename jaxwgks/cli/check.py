"""`jaxwgks check`."""

import os
import platform
from typing import Any

from jaxwgks.cli import info, options
from jaxwgks.cli.options import Args
from jaxwgks.cli.output import print_json, report

_SETTINGS = "JAX_PLATFORMS", "JAX_ENABLE_X64", "JAX_DEFAULT_MATMUL_PRECISION", "JAXWGKS_PLAN", "XLA_FLAGS"


def register(commands: Any) -> None:
    options.command(
        commands,
        "check",
        _check,
        "hold every method to exact values on this device, and time both plans; exits 1 on a wrong value",
        "check",
        "check --device gpu --json",
    )


def _check(args: Args) -> int:
    from jaxwgks.base import plans, runtime

    machine = {
        **info.installation(),
        "system": f"{platform.platform()}, {runtime.cores()} cores",
        "settings": [f"{name}={os.environ[name]}" for name in _SETTINGS if name in os.environ],
        "default_plan": plans.current().name,
        "device": runtime.device_name(shared=True),
    }
    checks, speeds = _run(show=not args.quiet)
    wrong = sum(not row["ok"] for row in checks)
    if args.json:
        print_json({"ok": not wrong, "checks": checks, "speeds": speeds, **machine})
    else:
        report(args, {}, {name: value or None for name, value in machine.items()})
        _print(checks, speeds, wrong)
    return int(wrong > 0)


def _run(show: bool) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    from jaxwgks.base import plans, runtime
    from jaxwgks.base.progress import progress_bar
    from jaxwgks.cli.selfcheck import speed, values

    trials, checks, speeds = list(values.trials()), [], []
    with progress_bar(2 * len(trials), "check", show, "checks") as bar:
        for plan in (plans.Plan(wide, runtime.on_cpu()) for wide in (False, True)):
            with plans.using(plan):
                found = []
                for trial in trials:
                    names = {"plan": plan.name, "subject": trial.subject, "case": trial.case}
                    found.append(names | trial.run()._asdict())
                    bar.update()
                right = {row["subject"] for row in found if row["ok"]}
                for name in (name for name in speed.TIMED if name in right):
                    rate = speed.samples_a_second(name)
                    speeds.append(
                        {"plan": plan.name, "method": name, "k": speed.CLASSES, "samples_per_second": rate}
                    )
            checks += found
    return checks, speeds


def _print(checks: list[dict[str, Any]], speeds: list[dict[str, Any]], wrong: int) -> None:
    from jaxwgks.cli.selfcheck.values import SIGMAS

    forms = {"value": ".5g", "exact": ".5g", "sigmas": "+.1f"}
    rows = [["plan", "subject", "case", *forms, "result"]]
    for row in checks:
        numbers = ["" if row[name] is None else format(row[name], form) for name, form in forms.items()]
        result = ": ".join(filter(None, ["ok" if row["ok"] else "WRONG", row["note"]]))
        rows.append([row["plan"], row["subject"], row["case"], *numbers, result])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), "", sep="\n")
    for row in speeds:
        print("{plan} plan, {method} at k = {k}: {samples_per_second:.2g} samples a second".format(**row))
    outcome = f"{wrong} of {len(checks)} checks are WRONG" if wrong else f"all {len(checks)} checks pass"
    print(f"\n{outcome}, at a limit of {SIGMAS:g} standard errors")
