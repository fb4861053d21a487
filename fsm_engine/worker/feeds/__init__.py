"""Calling the handlers of `Engine.subscribe`, on threads of their own, so that they hold up no step."""
