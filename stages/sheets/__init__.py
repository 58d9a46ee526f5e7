"""Makes decision sheets: results with the columns that they carry, `why` and `ask`."""
