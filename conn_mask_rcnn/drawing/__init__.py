"""Pictures of masks: overlays, cut-outs, error pictures and contact sheets, all RGB uint8."""
