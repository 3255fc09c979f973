"""The readers that the manual offers to scripts. They are defined in `media` and `datasets`."""
