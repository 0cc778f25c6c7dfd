"""Builds the drum model. Run `python -m scripts.drums --help` in the checkout."""
