"""How often annealing's 95% interval covers an error near 1e-9, with the fewest replicas that a run may stop at."""

from bench.harness import in_fresh_process, target
from bench.rare import request

SEEDS = 400
LEAST = 372  # 93% of them, which is two standard errors under 95%
CASES = "Gumbel, k = 5", "Student t, k = 2", "box", "four bumps", "two scales, 30 features"


def covered(name):
    import jaxwgks as jw

    arguments, truth = request(name, 1e-9)
    runs = [
        jw.estimate_error(**arguments, method="annealing", n_samples=2**15, seed=seed)
        for seed in range(SEEDS)
    ]
    return sum(run.low <= truth <= run.high for run in runs), sum(run.converged for run in runs)


def main():
    for name in CASES:
        hits, trusted = in_fresh_process(covered, name)
        target(f"{name}: {trusted} of {SEEDS} converged; covered", hits, at_least=LEAST)
