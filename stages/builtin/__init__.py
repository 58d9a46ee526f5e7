"""Holds the kinds of stage that come with kenflow. Each of these modules has a `KIND`."""

# Imported on use: each kind brings a library that takes a while to load.
BUILT_IN_KINDS = ("load", "sql", "solve", "export", "row_jet", "gdn_verify")
