"""Run all the experiments' jobs in one pool."""

from experiments.shared import main

if __name__ == "__main__":
    main(
        "leave_one_run_out",
        "discrepancy",
        "feed_first",
        "particle_size",
        "curves",
        "emulators",
        "planning",
        "all_methods",
    )
