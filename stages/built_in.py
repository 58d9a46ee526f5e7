"""The kinds of stage that come with kenflow. Each of these modules has a `KIND`."""

# Imported on use: each kind brings a library that takes a while to load.
BUILT_IN_KINDS = {
    "load": ".load",
    "sql": ".sql",
    "solve": ".solve",
    "export": ".export",
    "row_jet": ".row_jet",
    "gdn_verify": ".gdn_verify",
}
