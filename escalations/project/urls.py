from loose_ends.config.urls import *  # noqa: F403
