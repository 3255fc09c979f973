from conn_mask_rcnn.datasets.coco import union_mask

__all__ = ["union_mask"]
