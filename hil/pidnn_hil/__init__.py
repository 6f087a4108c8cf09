"""The plant server, fault injection, the test harness and target firmware."""
