"""What every way of running a workflow as a Flink job shares."""
