"""Keystroke logs over any catalog. `docs/simulator.md` gives the model and its calibration."""
