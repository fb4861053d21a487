"""The rules. Pure: given an instance and a trigger, they return what to write."""
