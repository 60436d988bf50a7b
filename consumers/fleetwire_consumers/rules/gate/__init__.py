"""What stands between a firing and its actions: approvals, silences, storms and a blast radius."""
