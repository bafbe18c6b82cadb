"""One short script a question. `python -m experiments` runs them all; results/README.md has the answers."""
