"""The PyFlink front end of Agentic Flink."""
