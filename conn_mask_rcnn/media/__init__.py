"""Reading and writing photos, masks and video. It needs neither PyTorch nor Detectron2."""
