<?xml version="1.0"?>
<!-- Replans at 1 Hz. It neither spins nor backs up: both need the local costmap, and would bypass trundle's guard. -->
<root BTCPP_format="4" main_tree_to_execute="Trundle">
  <BehaviorTree ID="Trundle">
    <RecoveryNode number_of_retries="4">
      <PipelineSequence>
        <RateController hz="1.0">
          <ComputePathToPose goal="{goal}" path="{path}" planner_id="GridBased" error_code_id="{compute_path_error_code}"/>
        </RateController>
        <FollowPath path="{path}" error_code_id="{follow_path_error_code}"/>
      </PipelineSequence>
      <ReactiveFallback>
        <GoalUpdated/>
        <Sequence>
          <Sleep msec="3000"/>
          <ClearEntireCostmap service_name="global_costmap/clear_entirely_global_costmap"/>
        </Sequence>
      </ReactiveFallback>
    </RecoveryNode>
  </BehaviorTree>
</root>
