"""The flat ground program, the columns of facts, and the C++ library."""
