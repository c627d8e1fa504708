"""A small shop with inventory, payments and email, in which things really go wrong."""
