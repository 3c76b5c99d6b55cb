"""Coverage of absolute LT50 and of survival along a trace, and the bias of the two-stage method."""
