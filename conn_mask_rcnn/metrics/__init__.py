"""Scores of saliency maps and instances, as plain functions over arrays and RLEs."""
