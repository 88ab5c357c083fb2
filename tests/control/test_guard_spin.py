"""A quick spin beside an obstacle."""

import pytest

from trundle.control import guard
from trundle.control.limits import make_limits
from trundle.control.outline import COS, SIN, Outline
from trundle.core import records
from trundle.tasks.navigate.config import TASK


@pytest.mark.parametrize(("skid", "in_full"), [(0, True), ((0, 0.14), False)])
def test_a_robot_that_skids_may_not_spin_quickly_where_it_barely_has_room(skid, in_full):
    config = TASK.configure("jackal", {"robot": {"skid": skid}})
    limits, free = make_limits(config.robot.spec(), config.lidar.spec()), records.plain(Outline)
    radius = limits.reach + limits.margin + 0.01
    free.x, free.y = (radius * COS).tolist(), (radius * SIN).tolist()
    from_rest, spinning = (
        guard.guard(limits, free, (0.0, 0.0, 0.0, 0.0, rate, 0.0, 0.1 * rate), (0.0, 0.0), (0.0, 4.0), 0.1)[1]
        for rate in (0.0, 3.0)
    )
    assert from_rest == 4.0 and (spinning == 4.0) == in_full
