"""Records of real runs, and the tables in the docs that are made from them."""
