"""Speed and memory against baselines, as ratios within one run. See docs/performance.md."""
