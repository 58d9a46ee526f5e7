"""Finds the ends of large sums and their quotients from a table of the ways to fill each row.

Each blank gets one value for each way in which it can pass the query's tests, or the two ends of
each such stretch if it is added up. DuckDB joins the rows with those values, and variable
elimination finds each group's ends. It takes tables of 2,000 to eight million rows. The rules take
over for `min` and `max`, for a wide range that is compared with another column, for most subqueries
over unknowns, and where the blanks are too tightly tied.
"""
