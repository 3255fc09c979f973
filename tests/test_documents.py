import pytest

from conn_mask_rcnn.config import get_config
from conn_mask_rcnn.errors import UserError

MULTIPLYING = "A0: &a0 [x, x]\n" + "".join(
    f"A{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A: " + "[" * 100_000, "nested more than 32 levels"),
        (MULTIPLYING, "over 100,000 values"),
        ("A: &a {B: *a}", "over 100,000 values"),
    ],
    ids=["deep", "multiplying", "endless"],
)
def test_yaml_beyond_the_limits_is_refused(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=f"a.yaml.*{cause}"):
        get_config(tmp_path / "a.yaml")


def test_plain_aliases_work(tmp_path):
    (tmp_path / "a.yaml").write_text("DATASETS: {TRAIN: &sets [a, b], TEST: *sets}")
    assert get_config(tmp_path / "a.yaml").DATASETS.TEST == ["a", "b"]
