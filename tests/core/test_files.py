import pytest

from trundle.core.errors import UserError
from trundle.core.files import check_output


@pytest.fixture
def tub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("tub/images/0.png", "elsewhere/1.png", "plot.png", "run/config.toml", "run/metrics.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "soft.png").symlink_to("tub/images/0.png")
    (tmp_path / "hard.png").hardlink_to("tub/images/0.png")
    (tmp_path / "tub/more").symlink_to("../elsewhere")
    (tmp_path / "latest").symlink_to("run")
    return tmp_path / "tub"


@pytest.mark.parametrize("out", ["tub/images/0.png", "run/../tub/images/0.png", "soft.png", "hard.png"])
def test_an_input_is_known_by_any_name(tub, out):
    for source in (tub, tub / "images/0.png"):
        with pytest.raises(UserError, match="would overwrite"):
            check_output(out, None, "pretrained:lane", source)


def test_a_folder_linked_into_an_input_is_a_part_of_it(tub):
    with pytest.raises(UserError, match="a part of the input"):
        check_output("elsewhere/1.png", tub)


@pytest.mark.parametrize("out", ["run/policy.onnx", "latest/report.html", "run/inputs/map/a.png", "run/Report.html"])
def test_a_run_keeps_its_own_names_even_before_it_has_written_them(tub, out):
    with pytest.raises(UserError, match="belongs to the run"):
        check_output(out)


@pytest.mark.parametrize("out", ["plot.png", "new/plot.png", "tub/plot.png", "run/barn.html", "policy.onnx"])
def test_other_outputs_pass(tub, out):
    check_output(out, tub, "missing")
