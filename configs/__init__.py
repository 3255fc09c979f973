"""The YAML configs, installed as `conn_mask_rcnn.configs`."""
