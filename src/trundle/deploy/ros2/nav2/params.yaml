# What must differ from Nav2's usual parameters when trundle serves follow_path.
bt_navigator:
  ros__parameters:
    # The other navigator's default tree needs the local costmap, which goes with the controller server.
    navigators: [navigate_to_pose]
    navigate_to_pose:
      plugin: nav2_bt_navigator::NavigateToPoseNavigator
    # Milliseconds in which a goal must be acknowledged. Nav2's 20 are too few for a Python node.
    default_server_timeout: 1000
    # Milliseconds for the node to start, which is no lifecycle node.
    wait_for_service_timeout: 10000

lifecycle_manager_navigation:
  ros__parameters:
    autostart: true
    node_names: [planner_server, bt_navigator]
