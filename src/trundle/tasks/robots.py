"""The robots that tasks have presets for. The settings' own defaults are a TurtleBot 4."""

import math

JACKAL = {
    "robot": {
        "footprint": (0.508, 0.430),
        "max_speed": 2.0,
        "reverse_speed": 0.5,
        "max_turn": 4.0,
        "acceleration": 4.0,  # What the tyres give in Gazebo, where the controller allows 20 and 25.
        "turn_acceleration": 12.0,
        "skid": (0.0, 0.14),
    },
    "lidar": {
        "beams": 160,
        "field": 1.5 * math.pi,
        "min_range": 0.1,
        "max_range": 4.0,
        "mount": (0.055, 0.0, 0.0),
        "sectors": 40,
        "noise": (0.001, 0.01),
        "dropout": (0.0, 0.01),
    },
    "dt": 0.1,
}
