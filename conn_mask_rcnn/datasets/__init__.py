"""Labelled datasets: their stored form, and finding them by name."""
