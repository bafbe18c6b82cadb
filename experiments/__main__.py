"""Run all the experiments' trials in one pool."""

from experiments.shared import main

EXPERIMENTS = (
    *("leave_one_run_out", "discrepancy", "feed_first", "particle_size"),
    *("curves", "emulators", "planning", "all_methods", "likelihood_ratios", "blends"),
)

if __name__ == "__main__":
    main(*EXPERIMENTS)
