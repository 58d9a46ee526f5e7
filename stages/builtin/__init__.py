"""The kinds of stage that come with kenflow. Each of these modules has a `KIND`."""

# Imported on use: each kind brings a library that takes a while to load.
BUILT_IN_KINDS = {
    "load": ".builtin.load",
    "sql": ".builtin.sql",
    "solve": ".builtin.solve",
    "export": ".builtin.export",
    "row_jet": ".builtin.row_jet",
    "gdn_verify": ".builtin.gdn_verify",
}
