"""Why an atom of a stored run is known, possible or false."""
