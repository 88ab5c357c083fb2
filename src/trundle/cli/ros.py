"""`trundle ros`. It runs on a robot's light install, so it imports nothing that the other verbs share."""

import argparse
from collections.abc import Callable
from pathlib import Path

from trundle.core.errors import UserError
from trundle.deploy import ros2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "trundle ros navigate|follow [--policy POLICY] [--ros-args ...]\n       trundle ros launch-file"
    parser.add_argument(
        "what",
        type=str.lower,
        choices=("navigate", "follow", "launch-file"),
        help="run a node, or print the path of the launch file that puts navigate under Nav2",
    )
    parser.add_argument(
        "--policy", help="a run folder, an .onnx file or pretrained:NAME (default: turtlebot4, or follow-person)"
    )
    parser.epilog = "Parameters and remappings follow --ros-args, as in `--ros-args -p use_sim_time:=true`."


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    own = arguments.index("--ros-args") if "--ros-args" in arguments else len(arguments)
    return parser.parse_args(arguments[:own], argparse.Namespace(ros_arguments=arguments[own:]))


def run(args: argparse.Namespace) -> None:
    if args.what == "launch-file":
        print(Path(ros2.__file__).with_name("nav2") / "navigate.launch.xml")
        return
    try:
        from trundle.deploy.ros2 import node

        make: Callable[[str | None], node.DriverNode]
        if args.what == "follow":
            from trundle.deploy.ros2.follow_node import FollowNode as make
        else:
            from trundle.deploy.ros2.navigate_node import NavigateNode as make
    except ImportError as error:
        raise UserError(
            f"The node cannot import {error.name}; source ROS 2's setup.bash, and install trundle, numpy and "
            "onnxruntime in a venv made by ROS's own Python with --system-site-packages."
        ) from None
    node.run(lambda: make(args.policy), args.ros_arguments)
