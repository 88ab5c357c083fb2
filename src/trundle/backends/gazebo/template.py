"""The world's SDF, as a Jinja template for `sdf.write_world`."""

WORLD = """\
<?xml version="1.0"?>
{%- set radius = gazebo.wheel_radius %}
{%- macro inertial(mass, moments, centre="0 0 0") -%}
<inertial>
  <pose>{{ centre }} 0 0 0</pose>
  <mass>{{ mass }}</mass>
  <inertia><ixx>{{ moments[0] }}</ixx><iyy>{{ moments[1] }}</iyy><izz>{{ moments[2] }}</izz></inertia>
</inertial>
{%- endmacro %}
<sdf version="1.9">
  <world name="trundle">
    <physics name="lock_step" type="dart">
      <max_step_size>{{ step }}</max_step_size>
      <real_time_factor>0</real_time_factor>
    </physics>
    <plugin filename="gz-sim-physics-system" name="gz::sim::systems::Physics"/>
    <plugin filename="gz-sim-contact-system" name="gz::sim::systems::Contact"/>
    <plugin filename="gz-sim-sensors-system" name="gz::sim::systems::Sensors">
      <render_engine>ogre2</render_engine>
    </plugin>
    <gz:policies><include_server_config_plugins>false</include_server_config_plugins></gz:policies>

    <model name="place">
      <static>true</static>
      <link name="place">
        <collision name="floor">
          <geometry><plane><normal>0 0 1</normal></plane></geometry>
          <surface><friction><ode><mu>100</mu><mu2>100</mu2></ode></friction></surface>
        </collision>
        {%- if has_walls %}
        <collision name="walls"><geometry><mesh><uri>walls.obj</uri></mesh></geometry></collision>
        {#- The lidar sees visuals alone, and so nothing of the robot. #}
        <visual name="walls"><geometry><mesh><uri>walls.obj</uri></mesh></geometry></visual>
        <sensor name="referee" type="contact">
          <contact><collision>walls</collision><topic>/touch</topic></contact>
        </sensor>
        {%- endif %}
      </link>
    </model>

    {#- People's legs, or bodies. They are moved from outside, and the task judges what touches them. #}
    {%- for leg in legs %}
    <model name="leg_{{ loop.index0 }}">
      <static>true</static>
      <pose>0 0 -10 0 0 0</pose>
      <link name="leg">
        <visual name="leg">
          <geometry><cylinder><radius>{{ leg }}</radius><length>{{ 2 + 4 * height }}</length></cylinder></geometry>
        </visual>
      </link>
    </model>
    {%- endfor %}

    <model name="robot">
      <pose>{{ start[0] }} {{ start[1] }} {{ radius }} 0 0 {{ start[2] }}</pose>
      <link name="body">
        {#- Two wheels lean on the front caster, or the body would rock between the two. #}
        {{ inertial(mass, inertia, "%s 0 %s" % (0.06 * gazebo.wheelbase * (gazebo.wheels == 2), 0.3 * radius)) }}
        <collision name="footprint">
          <pose>0 0 {{ height / 2 - 0.4 * radius }} 0 0 0</pose>
          <geometry>
            {%- if footprint | length == 2 %}
            <box><size>{{ footprint[0] }} {{ footprint[1] }} {{ height }}</size></box>
            {%- else %}
            <cylinder><radius>{{ footprint[0] / 2 }}</radius><length>{{ height }}</length></cylinder>
            {%- endif %}
          </geometry>
        </collision>
        {%- for name, sign, lift in (("front", 1, 0), ("back", -1, 0.001)) if gazebo.wheels == 2 %}
        <collision name="{{ name }}_caster">
          <pose>{{ sign * gazebo.wheelbase / 2 }} 0 {{ lift - radius / 2 }} 0 0 0</pose>
          <geometry><sphere><radius>{{ radius / 2 }}</radius></sphere></geometry>
          <surface><friction><ode><mu>0</mu><mu2>0</mu2></ode></friction></surface>
        </collision>
        {%- endfor %}
        <sensor name="scanner" type="gpu_lidar">
          <pose>{{ lidar.mount[0] }} {{ lidar.mount[1] }} {{ height }} 0 0 {{ lidar.mount[2] }}</pose>
          <topic>/scan</topic>
          <update_rate>{{ 1 / period }}</update_rate>
          <lidar>
            <scan><horizontal>
              <samples>{{ gazebo.beams }}</samples>
              <min_angle>{{ angles[0] }}</min_angle>
              <max_angle>{{ angles[-1] }}</max_angle>
            </horizontal></scan>
            <range><min>{{ [lidar.min_range, 0.02] | max }}</min><max>{{ gazebo.max_range }}</max></range>
          </lidar>
        </sensor>
      </link>

      {%- for name, (x, y) in wheels.items() %}
      <link name="{{ name }}_wheel">
        <pose degrees="true">{{ x }} {{ y }} 0 -90 0 0</pose>
        {%- set spin = wheel_mass * radius * radius / 2 %}
        {{ inertial(wheel_mass, (0.53 * spin, 0.53 * spin, spin)) }}
        <collision name="tyre">
          <geometry>
            {%- if gazebo.wheels == 4 %}
            <cylinder><radius>{{ radius }}</radius><length>{{ 0.408 * radius }}</length></cylinder>
            {%- else %}
            <sphere><radius>{{ radius }}</radius></sphere>
            {%- endif %}
          </geometry>
          {#- Without fdir1, grip would depend on the robot's heading in the world. #}
          <surface><friction><ode>
            <mu>{{ gazebo.friction }}</mu><mu2>{{ gazebo.friction }}</mu2><fdir1>0 0 1</fdir1>
          </ode></friction></surface>
        </collision>
      </link>
      <joint name="{{ name }}" type="revolute">
        <parent>body</parent>
        <child>{{ name }}_wheel</child>
        <axis><xyz>0 0 1</xyz></axis>
      </joint>
      {%- endfor %}

      {%- if gazebo.slip %}
      <plugin filename="gz-sim-wheel-slip-system" name="gz::sim::systems::WheelSlip">
        {%- for name in wheels %}
        <wheel link_name="{{ name }}_wheel">
          <slip_compliance_lateral>{{ gazebo.slip }}</slip_compliance_lateral>
          <slip_compliance_longitudinal>{{ gazebo.slip }}</slip_compliance_longitudinal>
          <wheel_normal_force>{{ normal_force }}</wheel_normal_force>
          <wheel_radius>{{ radius }}</wheel_radius>
        </wheel>
        {%- endfor %}
      </plugin>
      {%- endif %}
    </model>
  </world>
</sdf>
"""
