"""Trains the neural engine: see docs/model-card.md. Run it as `python -m scripts.training`."""
