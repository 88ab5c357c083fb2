<?xml version="1.0"?>
<package format="3">
  <name>tf2_msgs</name>
  <version>0.0.0</version>
  <description>The one interface of tf2_msgs that trundle's tests need.</description>
  <maintainer email="trundle@example.invalid">trundle</maintainer>
  <license>MIT</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
