"""The definitions that are printed with the scores."""

from collections.abc import Container

from conn_mask_rcnn.metrics import boundary, instances, maps, structure

_BY_KEY = {
    "max_f": maps.PROTOCOL,
    "s_measure": structure.PROTOCOL,
    "boundary_f": boundary.PROTOCOL,
    "ap": instances.PROTOCOL,
    "ranked_ap": instances.RANKED_PROTOCOL,
}


def protocols_for(keys: Container[str]) -> list[str]:
    return [protocol for key, protocol in _BY_KEY.items() if key in keys]
