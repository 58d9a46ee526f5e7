"""Questions about rules and tables that are answered before grounding: types, flow, domains."""
