import numpy as np
import pytest
from skimage import data

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.media.map_files import read_map
from tests.samples import save

LEVELS = np.arange(256, dtype=np.uint8).reshape(16, 16)
FORMS = {
    "plain.png": LEVELS,
    "rgb.png": np.dstack([LEVELS] * 3),
    "16_bit.png": LEVELS.astype(np.uint16) * 257,
    "float.tif": np.float32(LEVELS / 255),
    "float_over_one.tif": np.float32(np.where(LEVELS == 255, 1.04, LEVELS / 255)),
    "float_to_255.tif": np.float32(LEVELS),
    "white_with_alpha.png": np.dstack([LEVELS | 255, LEVELS]),
    "black_with_alpha.png": np.dstack([LEVELS & 0, LEVELS]),
    "twice.png": np.dstack([LEVELS, LEVELS]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_plain_map(tmp_path, name):
    assert np.array_equal(read_map(save(tmp_path / name, FORMS[name])), LEVELS)


@pytest.mark.parametrize(
    ("name", "pixels", "cause"),
    [
        ("cat.jpg", data.chelsea(), "in colour"),
        ("logits.tif", np.float32(LEVELS / 10 - 12), "sigmoid"),
        ("nan.tif", np.float32([[np.nan, 1]]), "not probabilities"),
    ],
)
def test_what_is_no_map_is_refused(tmp_path, name, pixels, cause):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_map(save(tmp_path / name, pixels))
