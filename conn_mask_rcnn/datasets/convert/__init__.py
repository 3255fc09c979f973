"""What `connnet convert` does: from a release, masks, boxes or predictions to a dataset."""
