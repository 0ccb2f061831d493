"""Calibration, thresholds and costs."""
