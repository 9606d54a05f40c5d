"""Questions about new rows: given some of a row's cells, the distribution of others, over the posterior."""
