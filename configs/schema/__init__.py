"""Every setting of a recipe or a site, once, with its type, default and description."""
