from detectron2.config import get_cfg

from conn_mask_rcnn.config import add_connectivity_config, config_from_values
from conn_mask_rcnn.config.values import flatten


def test_adding_the_keys_changes_no_value_even_the_second_time():
    cfg = get_cfg()
    add_connectivity_config(cfg)
    cfg.MODEL.CONNECTIVITY.NEIGHBORHOOD = "N4"
    add_connectivity_config(cfg)
    assert cfg.MODEL.CONNECTIVITY.NEIGHBORHOOD == "N4"
    assert flatten(get_cfg()).items() <= flatten(cfg).items()


def test_no_key_is_also_one_of_detectron2s():
    assert not flatten(config_from_values({})).keys() & flatten(get_cfg()).keys()


def test_an_older_files_config_gets_the_defaults_of_newer_keys():
    cfg = config_from_values({"MODEL": {"CONNECTIVITY": {"NEIGHBORHOOD": "N4"}}})
    assert (cfg.MODEL.CONNECTIVITY.NEIGHBORHOOD, cfg.MODEL.CONNECTIVITY.MIN_LINKS) == ("N4", 1)
