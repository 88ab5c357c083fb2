"""ROS 2 nodes. Only the `node` modules, `wheels` and `action` import ROS; the rest runs anywhere."""
