"""What later releases must keep: the names that the manual lists, and the card inside a policy."""

import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import parser

import trundle
from trundle.deploy.policy import PRETRAINED
from trundle.tasks.task import get_task

ROOT = Path(__file__).parents[1]


def text(path):
    return path.read_text(encoding="utf-8")


def public():
    rows = re.findall(r"^\| `(trundle[.\w]*)` \| (.*) \|$", text(ROOT / "docs/architecture.md"), re.M)
    return {module: set(re.findall(r"`(\w+)`", names)) for module, names in rows}


def test_the_manual_lists_what_each_all_does():
    offering = {
        ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
        for path in (ROOT / "src").rglob("*.py")
        if "\n__all__ =" in text(path)
    }
    assert offering == public().keys()
    on_its_page = set(re.findall(r"\w+", text(ROOT / "docs/compat.md")))
    for name, listed in public().items():
        offered = set(importlib.import_module(name).__all__)
        assert offered <= on_its_page if name == "trundle.compat" else offered == listed


def test_the_manual_and_the_examples_import_public_names_alone():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    lines = [line for page in pages for line in re.findall(r"^from trundle\S* import .*", text(page), re.M)]
    assert lines
    for node in ast.parse("\n".join(lines)).body:
        assert {alias.name for alias in node.names} <= set(importlib.import_module(node.module).__all__)


def test_every_name_imports_without_the_optional_packages():
    code = "import sys; sys.modules.update(stable_baselines3=None, pygame=None, ray=None, rosbags=None)\n"
    subprocess.run([sys.executable, "-c", code + "from trundle import *"], check=True)
    assert set(trundle.__all__) <= set(dir(trundle))


@pytest.mark.parametrize("path", sorted(PRETRAINED.glob("*.onnx")), ids=lambda path: path.stem)
def test_a_shipped_policy_holds_the_card_that_an_export_would(path):
    policy = trundle.load_policy(path)
    task = get_task(policy.task)
    facts = task.simulate(task.configure(policy.preset, policy.settings), 1, split="test").metadata()
    assert policy.metadata.keys() >= facts.keys()
    for key in ("action_low", "action_high", "action_units"):
        assert policy.metadata[key] == facts[key] and (len(facts[key]),) == policy.action_shape


def test_a_policy_takes_a_tuple_of_inputs_in_order(tmp_path):
    model = parser.parse_model("""<ir_version: 8, opset_import: ["": 13]>
    policy (float[N, 1] observation_0, float[N, 1] observation_1) => (float[N, 1] action) {
        action = Sub(observation_0, observation_1)
    }""")
    (tmp_path / "p.onnx").write_bytes(model.SerializeToString())
    assert trundle.load_policy(tmp_path / "p.onnx")((np.array([[5.0]]), np.array([[2.0]]))).tolist() == [[3]]
