<?xml version="1.0"?>
<!-- Nav2's planner and tree, with trundle in the place of the controller server. Start a localisation beside it. -->
<launch>
  <arg name="params_file" description="Your Nav2 parameters; trundle's are laid over them"/>
  <arg name="policy" default="pretrained:turtlebot4"/>
  <arg name="base_frame" default="base_link"/>
  <arg name="use_sim_time" default="false"/>

  <node exec="trundle" args="ros navigate" output="screen">
    <param from="$(var params_file)"/>
    <param name="policy" value="$(var policy)" type="str"/>
    <param name="base_frame" value="$(var base_frame)" type="str"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
    <!-- These two are Nav2's here. The node takes its goals by the action alone. -->
    <remap from="goal_pose" to="trundle/goal_pose"/>
    <remap from="plan" to="trundle/plan"/>
  </node>

  <node pkg="nav2_planner" exec="planner_server" output="screen">
    <param from="$(var params_file)"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>

  <node pkg="nav2_bt_navigator" exec="bt_navigator" name="bt_navigator" output="screen">
    <param from="$(var params_file)"/>
    <param from="$(dirname)/params.yaml"/>
    <param name="default_nav_to_pose_bt_xml" value="$(dirname)/navigate_to_pose.xml"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>

  <node pkg="nav2_lifecycle_manager" exec="lifecycle_manager" name="lifecycle_manager_navigation" output="screen">
    <param from="$(dirname)/params.yaml"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
  </node>
</launch>
