"""Events, timers and the ticks of schedules."""
