"""Classification data of known difficulty, on a JAX Monte Carlo engine for Bayes errors.

Names load on first use, so importing the package does not import JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaxwgks.base import forks as _forks  # noqa: F401  (It must be watching before the first fork.)

__version__ = "0.2.0"

if TYPE_CHECKING:
    from jaxwgks import densities as densities
    from jaxwgks import kernels as kernels
    from jaxwgks import plots as plots
    from jaxwgks import transforms as transforms
    from jaxwgks.base.results import AccuracyWarning as AccuracyWarning
    from jaxwgks.boundary.generate import label_boundary as label_boundary
    from jaxwgks.boundary.generate import make_boundary as make_boundary
    from jaxwgks.boundary.generate import make_twin as make_twin
    from jaxwgks.boundary.measure import Boundary as Boundary
    from jaxwgks.boundary.measure import measure_boundary as measure_boundary
    from jaxwgks.curves.calls import bayes_error as bayes_error
    from jaxwgks.curves.calls import edge_length as edge_length
    from jaxwgks.curves.search.edge_length import solve_edge_length as solve_edge_length
    from jaxwgks.curves.search.parameter import ParameterSolution as ParameterSolution
    from jaxwgks.curves.search.parameter import solve_parameter as solve_parameter
    from jaxwgks.curves.search.solution import Solution as Solution
    from jaxwgks.curves.tables.build import build_table as build_table
    from jaxwgks.curves.tables.density.build import build_curves as build_curves
    from jaxwgks.curves.tables.density.lookup import Curves as Curves
    from jaxwgks.curves.tables.density.lookup import load_curves as load_curves
    from jaxwgks.curves.tables.table import Table as Table
    from jaxwgks.curves.tables.table import load_table as load_table
    from jaxwgks.densities.density import Density as Density
    from jaxwgks.evaluation.evaluate import Evaluation as Evaluation
    from jaxwgks.evaluation.evaluate import evaluate as evaluate
    from jaxwgks.io.dataset import Dataset as Dataset
    from jaxwgks.io.labelled import read_dataset as read_dataset
    from jaxwgks.montecarlo.engine.estimate import Estimate as Estimate
    from jaxwgks.montecarlo.engine.estimate import InformationEstimate as InformationEstimate
    from jaxwgks.montecarlo.engine.estimate import estimate_error as estimate_error
    from jaxwgks.montecarlo.engine.estimate import estimate_information as estimate_information
    from jaxwgks.problems.classification import make_classification as make_classification
    from jaxwgks.problems.make import make_wgks as make_wgks
    from jaxwgks.problems.problem import Problem as Problem
    from jaxwgks.recipes.replay import Replay as Replay
    from jaxwgks.recipes.replay import replay as replay
    from jaxwgks.recipes.simplex import generate as generate
    from jaxwgks.studies.boundary import study_boundary as study_boundary
    from jaxwgks.studies.learning import LearningCurve as LearningCurve
    from jaxwgks.studies.learning import learning_curve as learning_curve
    from jaxwgks.studies.nn import study_nn as study_nn
    from jaxwgks.studies.results import Study as Study
    from jaxwgks.twins.report import FitReport as FitReport

_MODULES = ("densities", "kernels", "plots", "transforms")
_HOMES = {
    "AccuracyWarning": "base.results",
    "Boundary": "boundary.measure",
    "Curves": "curves.tables.density.lookup",
    "Dataset": "io.labelled",
    "Density": "densities.density",
    "Estimate": "montecarlo.engine.estimate",
    "Evaluation": "evaluation.evaluate",
    "FitReport": "twins.report",
    "InformationEstimate": "montecarlo.engine.estimate",
    "LearningCurve": "studies.learning",
    "ParameterSolution": "curves.search.parameter",
    "Problem": "problems.problem",
    "Replay": "recipes.replay",
    "Solution": "curves.search.solution",
    "Study": "studies.results",
    "Table": "curves.tables.table",
    "bayes_error": "curves.calls",
    "build_curves": "curves.tables.density.build",
    "build_table": "curves.tables.build",
    "edge_length": "curves.calls",
    "estimate_error": "montecarlo.engine.estimate",
    "estimate_information": "montecarlo.engine.estimate",
    "evaluate": "evaluation.evaluate",
    "generate": "recipes.simplex",
    "label_boundary": "boundary.generate",
    "learning_curve": "studies.learning",
    "load_curves": "curves.tables.density.lookup",
    "load_table": "curves.tables.table",
    "make_boundary": "boundary.generate",
    "make_classification": "problems.classification",
    "make_twin": "boundary.generate",
    "make_wgks": "problems.make",
    "measure_boundary": "boundary.measure",
    "read_dataset": "io.labelled",
    "replay": "recipes.replay",
    "solve_edge_length": "curves.search.edge_length",
    "solve_parameter": "curves.search.parameter",
    "study_boundary": "studies.boundary",
    "study_nn": "studies.nn",
}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
