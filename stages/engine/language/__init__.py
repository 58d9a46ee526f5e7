"""The one tree of rules, the front ends that build it, and the printer that writes it."""
