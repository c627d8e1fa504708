"""A small shop with inventory, payments and email, which fail on purpose for certain orders."""
