"""Images, masks and datasets on disk. Needs neither PyTorch nor Detectron2."""
