"""The tools: checked(), compare(), explain() and profile(). Each is a Listener of observing/."""
