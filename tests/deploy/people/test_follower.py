"""What the follow node decides, without ROS: the whole chain from legs in a scan to the wheels."""

import math

import numpy as np
import pytest

from trundle.core.geometry import compose
from trundle.deploy.ros2.follower import Follower

MOUNT = (0.1, 0.0, math.pi / 2)


def turned(yaw):
    return 0, 0, math.sin(yaw / 2), math.cos(yaw / 2)


class Node:
    def __init__(self, world, **options):
        self.world, self.follower = world.room(12, 6), Follower("pretrained:follow-person", **options)
        self.follower.frames.add("base_link", "laser", (*MOUNT[:2], 0.2), turned(MOUNT[2]))
        self.now, self.pose, self.rates, self.commands = 100.0, (0.0, 0.0, 0.0), np.zeros(2), []

    def run(self, *paths, tag=None):
        """Returns the metres from the robot to the first person."""
        follower = self.follower
        for places in zip(*paths, strict=True):
            self.now += 0.1
            follower.frames.add("odom", "base_link", (*self.pose[:2], 0), turned(self.pose[2]), self.now)
            follower.take_odometry(self.now, "odom", *self.rates)
            follower.take_scan(self.world.scan(self.now, compose(self.pose, MOUNT), places), "laser")
            if tag:
                local = (places[0] - complex(*self.pose[:2])) * np.exp(-1j * self.pose[2])
                follower.take_tag(self.now, tag, local.real, local.imag)
            self.commands.append(follower.step(self.now))
            self.rates += np.clip((self.commands[-1] or (0, 0)) - self.rates, (-0.2, -0.314), (0.2, 0.314))
            self.pose = compose(self.pose, (0.1 * self.rates[0], 0.0, 0.1 * self.rates[1]))
        return abs(places[0] - complex(*self.pose[:2]))


def test_it_waits_for_start_follows_past_a_stranger_and_goes_quiet_on_stop(scene):
    node = Node(scene())
    assert not node.follower.start()[0]
    node.run([1.5] * 5, [4 - 3j] * 5)
    assert not any(node.commands) and node.follower.start()[0]
    assert 1.0 < node.run(np.linspace(1.5, 8 + 1j, 70), np.linspace(4 - 3j, 4 + 5j, 70)) < 2.8
    assert node.follower.status == "following" and node.pose[0] > 5
    node.follower.stop()
    node.run(np.linspace(8 + 1j, 9 + 1j, 10), [4 + 5j] * 10, tag="base_link")
    assert node.commands[-10:] == [(0, 0)] * 3 + [None] * 7 and node.follower.status == "no leader"
    assert node.follower.start() == (True, "following the tag")


def test_a_tag_starts_it_and_one_in_an_unknown_frame_is_named(scene):
    node = Node(scene(), robot="jackal")
    node.run([3 + 1j] * 5, tag="anchor")
    assert node.follower.status == "no leader" and "'anchor'" in node.follower.reason
    assert node.run(np.linspace(3 + 1j, 6 + 1j, 40), tag="base_link") < 2.8 and node.follower.leader.id


def test_a_leader_who_vanishes_is_looked_for_and_then_lost(scene):
    node = Node(scene(), patience=3)
    node.run([1.5] * 5)
    node.follower.start()
    node.run(np.linspace(1.5, 3.5, 20))
    node.run([50] * 10)
    assert node.follower.status == "searching"
    node.run([50] * 30)
    assert node.follower.status == "lost" and node.commands[-1] is None


@pytest.mark.parametrize("options", [{"robot": "husky"}, {"distance": 9}, {"robot": {"max_speed": 1}}])
def test_a_wrong_robot_or_distance_never_drives(scene, options):
    node = Node(scene(), **options)
    node.run([1.5] * 5, tag="base_link")
    assert node.follower.status == "unfit policy" and not node.follower.start()[0] and not any(node.commands)
