"""From a recipe and a site to stages, and from stages to jobs. Nothing here changes anything."""
