"""Soft alpha at a photo's own size, from a saliency map. Only training it needs torch."""
