from conn_mask_rcnn.media.map_files import read_map

__all__ = ["read_map"]
