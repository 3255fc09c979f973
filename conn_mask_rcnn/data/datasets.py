from conn_mask_rcnn.datasets.loading import load_dataset

__all__ = ["load_dataset"]
