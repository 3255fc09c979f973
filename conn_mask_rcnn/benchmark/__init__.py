"""`connnet benchmark`: each feature timed as users call it, beside its peer."""
