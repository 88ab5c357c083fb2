"""ROS 2 nodes. Only `node`, `wheels` and `action` import ROS; the rest runs anywhere."""
