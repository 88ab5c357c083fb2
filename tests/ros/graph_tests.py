"""The node on a real graph. `make test-ros` runs these; the file's name keeps them from a plain pytest."""

import cmath
import signal
import subprocess
import sys

import pytest
from action_msgs.msg import GoalStatus
from diagnostic_msgs.msg import DiagnosticStatus
from ros.graph import LIMIT_S, ODOM_IN_MAP, FollowGraph, Graph
from shapely import Point, box

ROOM = box(-4, -4, 4, 4).difference(box(-3.5, -3.5, 3.5, 3.5))
STOP = (0, 0)


@pytest.fixture
def start():
    graphs = []

    def start(*arguments, obstacles=(ROOM,), mounted=True, kind=Graph, **options):
        graphs.append(graph := kind(obstacles, *arguments, **options))
        if mounted:  # Before the node is up, so that it hears only if it asks for what was latched.
            graph.send_mount()
        graph.connect()
        graph.run(1)
        return graph

    yield start
    for graph in graphs:
        graph.close()
        print(graph.log)
        assert "Traceback" not in graph.log


def set_off(graph):
    graph.send("goal_pose", graph.pose(3, 0))
    graph.run(10, until=lambda: graph.robot.rates[0] > 0.2)


def ending(graph, result, seconds=40):
    graph.run(seconds, until=result.done)
    return result.result().status, result.result().result.error_code


def test_a_map_and_a_goal_are_enough_in_a_namespace_with_a_remapped_scan_and_no_nav2(start):
    wall, post = box(1, -3.5, 1.1, 1.5), Point(0.3, 1).buffer(0.1)
    prelude = "sys.modules['nav2_msgs'] = None"
    graph = start(obstacles=(ROOM, wall, post), namespace="r1", scan="front/scan", stamped=True, prelude=prelude)
    graph.send_grid("map", [ROOM, wall])
    graph.send("goal_pose", graph.pose(2.2, 0, 2.5))
    graph.run(60, until="arrived")
    assert max(graph.errors(2.2, 0, 2.5)) < 0.25 and graph.robot.closest > 0 and not graph.robot.rates.any()
    assert max(pose.pose.position.y for pose in graph.routes[0].poses) > 1.7 and len(graph.routes) > 5
    assert graph.statuses[-1].name == "/r1/trundle_navigate" and "no follow_path action" in graph.log
    graph.run(2)
    sent = len(graph.commands)
    graph.run(2)
    assert len(graph.commands) == sent and graph.commands[-1] == STOP


def test_a_keep_out_mask_holds_against_a_path_that_crosses_it(start):
    graph, stairs = start(), box(1, -3.5, 2, 3.5)
    graph.send_grid("keepout_filter_mask", [stairs])
    graph.robot.obstacles = stairs  # For `closest`. The scanner still sees the room alone.
    _, result = graph.follow(graph.path((0, 0), (3, 0)))
    assert ending(graph, result, 60) == (GoalStatus.STATUS_ABORTED, 105)
    assert 0 < graph.robot.closest < 0.7


def test_an_action_that_is_replanned_each_second_never_stops_and_gives_feedback(start):
    graph, feedback, results = start(), [], []
    for _ in range(8):
        path = graph.path(graph.robot.pose[:2], (3, 0, -1.5))
        results.append(graph.follow(path, lambda message: feedback.append(message.feedback))[1])
        graph.run(1)
    assert STOP not in graph.commands and min(speed for speed, _ in graph.commands[4:]) > 0.15
    assert ending(graph, results[-1]) == (GoalStatus.STATUS_SUCCEEDED, 0) and max(graph.errors(3, 0, -1.5)) < 0.25
    assert {result.result().status for result in results[:-1]} == {GoalStatus.STATUS_ABORTED}
    assert feedback[0].distance_to_goal > 2.7 and feedback[-1].distance_to_goal < 0.25
    assert max(message.speed for message in feedback) == pytest.approx(0.26, abs=0.03)


def test_an_action_is_preempted_canceled_and_refused(start):
    graph = start()
    _, first = graph.follow(graph.path((0, 0), (3, 0)))
    graph.run(2)
    graph.send("plan", graph.path((0, 0), (0, -3)))
    graph.run(1)
    assert not first.done()
    handle, second = graph.follow(graph.path((0.5, 0), (0.5, 3)))
    assert ending(graph, first, 5) == (GoalStatus.STATUS_ABORTED, 0)
    graph.run(10, until=lambda: graph.robot.pose[1] > 0.5)
    graph.wait(handle.cancel_goal_async().done)
    graph.wait(lambda: second.done() and graph.commands[-1] == STOP)  # No time passes: it waits for no scan.
    assert second.result().status == GoalStatus.STATUS_CANCELED
    assert ending(graph, graph.follow(graph.path())[1], 5) == (GoalStatus.STATUS_ABORTED, 103)
    assert ending(graph, graph.follow(graph.path((1, 1), frame="mars"))[1]) == (GoalStatus.STATUS_ABORTED, 102)
    assert graph.log.count("no transform: TF does not link 'odom' to 'mars'") == 2 and graph.commands[-1] == STOP


def test_a_scanner_that_dies_stops_the_robot_until_it_is_back(start):
    graph = start()
    set_off(graph)
    graph.scanning = False
    graph.run(1.2, until=lambda: graph.commands[-1] == STOP)
    graph.run(3)
    assert (graph.status, graph.statuses[-1].level) == ("stale scan", DiagnosticStatus.WARN)
    assert not graph.robot.rates.any()
    graph.scanning = True
    graph.run(3, until=lambda: graph.robot.rates[0] > 0.2)
    graph.scanning = False
    assert ending(graph, graph.follow(graph.path((3, 1)))[1]) == (GoalStatus.STATUS_ABORTED, 106)


def test_it_stands_until_a_late_tf_static_and_fixes_a_goal_that_is_given_from_the_robot(start):
    graph = start(mounted=False)
    graph.send("goal_pose", graph.pose(1, 0.5, 1, frame="base_link"))
    graph.run(3)
    assert graph.status == "no transform" and not graph.commands
    assert graph.log.count("TF does not link 'base_link' to 'laser'") == 1
    graph.send_mount()
    graph.run(30, until="arrived")
    assert max(graph.errors(1, 0.5, 1)) < 0.25


def test_it_follows_a_plan_through_a_clock_that_jumps_back_and_an_empty_plan_stops_it(start):
    graph = start("--ros-args", "-p", "stamped:=true", "--", stamped=True)
    graph.send("plan", graph.path((0, 0), (1.5, 0), (1.5, 1.5, 1.57)))
    graph.run(3)
    graph.robot.now, graph.robot.pose[:] = 5.0, 0.0
    graph.run(40, until="arrived")
    assert max(graph.errors(1.5, 1.5, 1.57)) < 0.25
    set_off(graph)
    graph.send("plan", graph.path())
    graph.wait(lambda: graph.commands[-1] == STOP)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_stops_the_robot_and_ends_the_action(start, number):
    graph = start()
    _, result = graph.follow(graph.path((0, 0), (3, 0)))
    graph.run(10, until=lambda: graph.robot.rates[0] > 0.2)
    graph.process.send_signal(number)
    graph.wait(lambda: graph.commands[-1] == STOP and result.done())
    assert graph.process.wait(LIMIT_S) == 0 and result.result().status == GoalStatus.STATUS_ABORTED


def test_a_crash_stops_the_robot(start):
    crash = "lambda self, *_: (0.25, 0.0) if self.to_go > 2.5 else sys.exit(0)"
    graph = start(prelude=f"from trundle.deploy.navigate import NavigatePilot; NavigatePilot._ask_policy = {crash}")
    set_off(graph)
    graph.run(10, until=lambda: graph.process.poll() is not None)
    graph.wait(lambda: graph.commands[-1] == STOP)


def test_a_policy_of_another_task_is_one_line_and_a_robot_that_stands(start):
    graph = start("--policy", "pretrained:lane")
    assert ending(graph, graph.follow(graph.path((0, 0), (3, 0)))[1], 5) == (GoalStatus.STATUS_ABORTED, 101)
    graph.run(3)
    assert (graph.status, graph.statuses[-1].level) == ("unfit policy", DiagnosticStatus.ERROR) and not graph.commands
    assert len(graph.log.splitlines()) == 1 and "navigate" in graph.log.partition("unfit policy: ")[2]


@pytest.mark.parametrize(("words", "cause"), [(["-p", "stamped:=2"], "stamped cannot be 2"), (["-x"], "--ros-args")])
def test_a_wrong_argument_is_one_sentence(words, cause):
    command = [sys.executable, "-m", "trundle", "ros", "navigate", "--ros-args", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=LIMIT_S, check=False)
    assert done.returncode == 2 and cause in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr


def test_follow_locks_on_by_its_service_shows_markers_and_stops(start):
    graph = start(kind=FollowGraph, obstacles=(box(-3, -4, 11, 4).difference(box(-2.5, -3.5, 10.5, 3.5)),))
    assert not (refusal := graph.call("start")).success and "nobody" in refusal.message
    graph.people = [[1.5, 0], [2 - 3j, 0.8j]]
    graph.run(1)
    assert not graph.commands and graph.call("start").success
    graph.people[0][1] = 1.0
    graph.run(6)
    assert graph.status == "following" and 1.0 < 7.5 - graph.robot.pose[0] < 2.8 and graph.robot.closest > 0
    (leader,) = [marker for marker in graph.markers[-1].markers if marker.ns == "leader"]
    place = complex(leader.pose.position.x, leader.pose.position.y) * cmath.exp(1j * ODOM_IN_MAP[2])
    assert leader.header.frame_id == "odom" and abs(place + complex(*ODOM_IN_MAP[:2]) - 7.5) < 0.3
    graph.call("stop")
    graph.run(1)
    assert graph.status == "no leader" and graph.commands[-1] == STOP


def test_follow_takes_a_tag_in_another_frame_and_stops_when_it_is_shut_down(start):
    graph = start(kind=FollowGraph)
    graph.people = [[2.5 + 1j, 0.2j]]
    for _ in range(15):
        graph.send("leader_pose", graph.pose(graph.people[0][0].real, graph.people[0][0].imag))
        graph.tick()
    assert graph.status == "following" and graph.robot.pose[0] > 0.2
    graph.process.send_signal(signal.SIGTERM)
    graph.wait(lambda: graph.commands[-1] == STOP and graph.process.poll() == 0)
