"""What `connnet predict` does around the predictor: finding inputs, and writing results."""
