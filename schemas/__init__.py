"""Defines the data that all other folders share: settings, trace records and errors."""
