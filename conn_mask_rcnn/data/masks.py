from conn_mask_rcnn.media.masks import read_binary_mask

__all__ = ["read_binary_mask"]
