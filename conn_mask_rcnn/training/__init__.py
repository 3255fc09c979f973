"""Training and evaluation runs. `run.train` and `run.evaluate` are the way in."""
